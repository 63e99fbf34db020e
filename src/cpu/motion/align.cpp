// The steps that only `align` has.
#include <cstdint>

#include "core/dispatch.hpp"
#include "core/parallel.hpp"
#include "cpu/backend.hpp"
#include "cpu/runtime/scratch.hpp"
#include "cpu/simd/load.hpp"

namespace tilewise::cpu {
namespace {

template <class Real>
void halve_rows(const HalveProblem& problem, std::int64_t begin, std::int64_t end) {
  const Result& half = problem.result;
  const std::int64_t pitch = 2 * half.cols + 2;
  const Scratch<Real> pixels(4 * pitch);
  for (std::int64_t row = begin; row < end; ++row) {
    load_rect(problem.images, problem.batch.offset(problem.images.batch_strides, row / half.rows),
              {2 * (row % half.rows) - 1, -1, 4, pitch}, {Boundary::nearest}, pixels.data(), pitch);
    Real* const out = static_cast<Real*>(half.data) + row * half.cols;
    for (std::int64_t col = 0; col < half.cols; ++col) {
      const Real* const corner = &pixels[2 * col];
      out[col] = portable::halved_pixel<Real>([=](int y, int x) { return corner[y * pitch + x]; });
    }
  }
}

}  // namespace

void run(const HalveProblem& problem) {
  const Result& half = problem.result;
  parallel_for(problem.batch.count() * half.rows, 5.0 * static_cast<double>(half.cols),
               [&](std::int64_t begin, std::int64_t end) {
                 with_real_type(half.dtype, [&]<class Real>(std::type_identity<Real>) {
                   halve_rows<Real>(problem, begin, end);
                 });
               });
}

void run(const FitProblem& problem) {
  constexpr double item_nanoseconds = 100'000;
  parallel_for(problem.fit.survey.cells.items, item_nanoseconds,
               [&](std::int64_t begin, std::int64_t end) {
                 with_real_type(problem.real, [&]<class Real>(std::type_identity<Real>) {
                   for (std::int64_t item = begin; item < end; ++item) {
                     portable::fit_motion<Real>(portable::Solo{}, problem.fit, item);
                   }
                 });
               });
}

}  // namespace tilewise::cpu
