// `locate` matches a piece of the batch at a time, and reads the scores while they are in the
// cache. Threads take pieces of their own if there are enough, and else share each piece's work.
// How the batch is cut changes no bit.
#include <algorithm>
#include <cstdint>
#include <optional>

#include "core/dispatch.hpp"
#include "core/interrupt.hpp"
#include "core/motion.hpp"
#include "core/parallel.hpp"
#include "cpu/backend.hpp"
#include "cpu/match/match.hpp"
#include "cpu/motion/known.hpp"
#include "cpu/motion/refine.hpp"
#include "cpu/runtime/scratch.hpp"
#include "cpu/simd/load.hpp"

namespace tilewise::cpu {
namespace {

constexpr std::int64_t group_items = 16;  // They fill the lanes on every target.
constexpr std::int64_t min_groups_a_thread = 4;
constexpr std::int64_t own_piece_bytes = 128 << 10;
constexpr std::int64_t shared_piece_bytes = 1 << 20;

// The team of a large map.
struct Interruptibly : portable::Solo {
  static void reach(std::int64_t score) {
    if (score % (1 << 20) == 0) stop_if_interrupted();
  }
};

// One item's region or template. Many windows may be read in full, so it checks for interrupts.
template <class Real>
class Pixels {
 public:
  Pixels(const Batch& batch, const Operand& image, std::int64_t item, std::int64_t& reads)
      : image_(image), start_(batch.offset(image.batch_strides, item)), reads_(reads) {}

  Real operator()(int y, int x) const {
    note_reads(1);
    const std::int64_t offset = start_ + y * image_.row_stride + x * image_.col_stride;
    return with_element_type(image_.dtype, [&]<class T>(std::type_identity<T>) {
      return static_cast<Real>(static_cast<const T*>(image_.data)[offset]);
    });
  }

  [[nodiscard]] std::optional<portable::KnownPixels> known_pixels(
      const Pixels& pattern, const portable::Xy<int>& corner) const {
    const Operand& other = pattern.image_;
    if (!has_rows_of<Real>(image_) || !has_rows_of<Real>(other)) return std::nullopt;
    note_reads(other.pixels());
    return sum_known(plane().part({corner.y, corner.x, other.rows, other.cols}), pattern.plane());
  }

 private:
  [[nodiscard]] Plane<const Real> plane() const {
    return {static_cast<const Real*>(image_.data) + start_, image_.rows, image_.cols,
            image_.row_stride};
  }

  void note_reads(std::int64_t count) const {
    reads_ += count;
    if (reads_ < 1 << 16) return;
    reads_ = 0;
    stop_if_interrupted();
  }

  const Operand& image_;
  std::int64_t start_;
  std::int64_t& reads_;
};

double peak_nanoseconds(const LocateProblem& problem) {
  const std::int64_t refined = problem.refine == Refine::gradient ? 5 : 0;
  return static_cast<double>(30 + problem.matching(nullptr).result.item_size() +
                             refined * problem.pairs.templates.pixels());
}

template <class Real>
void locate_piece(const LocateProblem& problem, const MatchChoice& choice, Items items) {
  const Pairs& pairs = problem.pairs;
  const portable::Search search = problem.search();
  const std::int64_t map_size = std::int64_t{search.rows} * search.cols;
  const Scratch<Real> scores(items.count * map_size);
  match_items(problem.matching(scores.data()), choice, items);

  parallel_for(items.count, peak_nanoseconds(problem), [&](std::int64_t begin, std::int64_t end) {
    std::int64_t reads = 0;
    for (std::int64_t i = begin; i < end; ++i) {
      const std::int64_t item = items.first + i;
      const auto find_peak = [&](const auto& team) {
        portable::PeakFinder(team, search, &scores[i * map_size],
                             Pixels<Real>(pairs.batch, pairs.regions, item, reads),
                             Pixels<Real>(pairs.batch, pairs.templates, item, reads))
            .report(problem.findings, item);
      };
      map_size > 1 << 20 ? find_peak(Interruptibly{}) : find_peak(portable::Solo{});
    }
    if (problem.refine == Refine::gradient) {
      refine_shifts(problem, items.first + begin, items.first + end);
    }
  });
}

void locate_range(const LocateProblem& problem, const MatchChoice& choice, std::int64_t begin,
                  std::int64_t end, std::int64_t piece_items) {
  for (; begin < end; begin += piece_items) {
    const Items items{begin, std::min(piece_items, end - begin)};
    problem.real == DType::float32 ? locate_piece<float>(problem, choice, items)
                                   : locate_piece<double>(problem, choice, items);
  }
}

}  // namespace

void run(const LocateProblem& problem) {
  const MatchChoice choice = choose_match(problem.matching(nullptr));
  const std::int64_t count = problem.pairs.batch.count();
  const std::int64_t groups = divide_up(count, group_items);
  const std::int64_t group_bytes = group_items * problem.map_bytes();
  if (groups < min_groups_a_thread * thread_count() || group_bytes > shared_piece_bytes) {
    return locate_range(problem, choice, 0, count,
                        divide_up(shared_piece_bytes, problem.map_bytes()));
  }
  const double nanoseconds =
      choice.nanoseconds + static_cast<double>(count) * peak_nanoseconds(problem);
  parallel_for(
      groups, nanoseconds / static_cast<double>(groups), [&](std::int64_t begin, std::int64_t end) {
        locate_range(problem, choice, begin * group_items, std::min(end * group_items, count),
                     divide_up(own_piece_bytes, group_bytes) * group_items);
      });
}

}  // namespace tilewise::cpu
