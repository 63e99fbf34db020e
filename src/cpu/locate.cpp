// `locate` matches a piece of the batch at a time, and reads the scores while they are in the
// cache.
#include <cstddef>
#include <cstdint>

#include "core/dispatch.hpp"
#include "core/parallel.hpp"
#include "cpu/backend.hpp"
#include "cpu/motion.hpp"
#include "cpu/refine.hpp"
#include "cpu/scratch.hpp"

namespace tilewise::cpu {
namespace {

// Enough work for many threads. The pieces decide the rounding, so they ignore the thread count.
constexpr std::int64_t piece_bytes = 4 << 20;

template <class Real>
auto pixels_of(const Batch& batch, const Operand& image, std::int64_t item) {
  return [&batch, &image, item](int y, int x) {
    const std::int64_t offset =
        batch.offset(image.batch_strides, item) + y * image.row_stride + x * image.col_stride;
    return with_element_type(image.dtype, [&]<class T>(std::type_identity<T>) {
      return static_cast<Real>(static_cast<const T*>(image.data)[offset]);
    });
  };
}

template <class Real>
void locate_piece(const LocateProblem& problem) {
  const Pairs& pairs = problem.pairs;
  const portable::Search search = problem.search();
  const std::int64_t map_size = std::int64_t{search.rows} * search.cols;
  const Scratch<Real> scores(pairs.batch.count() * map_size);
  run(problem.matching(scores.data()));

  const bool refines = problem.refine == Refine::gradient;
  const std::int64_t nanoseconds = 30 + map_size + (refines ? 5 * pairs.templates.pixels() : 0);
  parallel_for(pairs.batch.count(), static_cast<double>(nanoseconds),
               [&](std::int64_t begin, std::int64_t end) {
                 for (std::int64_t item = begin; item < end; ++item) {
                   portable::PeakFinder(portable::Solo{}, search, &scores[item * map_size],
                                        pixels_of<Real>(pairs.batch, pairs.regions, item),
                                        pixels_of<Real>(pairs.batch, pairs.templates, item))
                       .report(problem.findings, item);
                 }
                 if (refines) refine_shifts(problem, begin, end);
               });
}

}  // namespace

void run(const LocateProblem& problem) {
  for_each_piece(problem.pairs, piece_bytes / problem.map_bytes(), max_batch_axes,
                 [&](const Pairs& piece, std::int64_t first) {
                   with_real_type(problem.real, [&]<class Real>(std::type_identity<Real>) {
                     locate_piece<Real>(problem.part(piece, first));
                   });
                 });
}

}  // namespace tilewise::cpu
