#include "ops/sample/sampling.hpp"

#include <algorithm>
#include <array>

#include "core/cutting.hpp"
#include "core/dispatch.hpp"
#include "core/portable/boundary.hpp"
#include "core/portable/spline.hpp"

namespace tilewise::ops {
namespace {

// Of coefficients, unless one item has more.
constexpr std::int64_t piece_bytes = 64 << 20;

// The prefilter down the columns, and then the same along the rows.
template <class Real>
constexpr auto prefilter_factors = [] {
  constexpr int reach = portable::prefilter_reach<Real>;
  std::array<Real, 2 * (2 * reach + 1)> factors{};
  for (int i = 0; i < std::ssize(factors); ++i) {
    const int offset = i % (2 * reach + 1) - reach;
    factors[i] = static_cast<Real>(portable::prefilter_tap(std::max(offset, -offset), reach));
  }
  return factors;
}();

// Finds the coefficients of each plane that the items do not share, as dense images.
class Prefilter {
 public:
  Prefilter(const Arrays& arrays, DType real, const Extension& extension) {
    const Operand& images = arrays.inputs[0];
    problem_.images = images;
    problem_.images.planes = 1;
    problem_.extension = extension;
    with_real_type(real, [&]<class Real>(std::type_identity<Real>) {
      const std::int64_t count = std::ssize(prefilter_factors<Real>);
      problem_.factors = {.data = prefilter_factors<Real>.data(),
                          .dtype = real,
                          .cols = count,
                          .row_stride = count};
      problem_.window = count / 2;
    });
    // An extension that repeats gives coefficients that repeat alike.
    const std::int64_t reach = problem_.window.rows / 2;
    const std::int64_t margin = period_of(images.rows, extension.boundary) == 0 ? reach : 0;
    const Size size(images.rows + 2 * margin, images.cols + 2 * margin);
    check_size("images, with a margin for the spline,", size, 1);
    problem_.padding = {reach + margin, reach + margin};
    problem_.result = {.dtype = real, .rows = size.rows, .cols = size.cols};
    spline_ = {{.dtype = real,
                .on_host = images.on_host,
                .planes = arrays.results[0].channels,
                .rows = size.rows,
                .cols = size.cols,
                .plane_stride = size.rows * size.cols,
                .row_stride = size.cols},
               static_cast<int>(margin)};

    std::int64_t stride = spline_.coefficients.planes * size.rows * size.cols;
    for (int axis = arrays.batch.rank - 1; axis >= 0; --axis) {
      if (images.batch_strides[axis] == 0) continue;
      spline_.coefficients.batch_strides[axis] = stride;
      stride *= arrays.batch.extents[axis];
    }
    for (int axis = 0; axis < arrays.batch.rank; ++axis) {
      if (images.batch_strides[axis] != 0)
        add_axis(arrays.batch.extents[axis], images.batch_strides[axis]);
    }
    if (spline_.coefficients.planes > 1) add_axis(spline_.coefficients.planes, images.plane_stride);
  }

  [[nodiscard]] std::int64_t bytes() const { return result_bytes(problem_.batch, problem_.result); }

  const Spline& run(void* memory, const Worker& worker) {
    spline_.coefficients.data = problem_.result.data = memory;
    worker.run(problem_);
    return spline_;
  }

 private:
  void add_axis(std::int64_t extent, std::int64_t stride) {
    problem_.images.batch_strides.at(problem_.batch.rank) = stride;
    problem_.batch.extents.at(problem_.batch.rank++) = extent;
  }

  SeparableProblem problem_;
  Spline spline_;
};

void solve_with_spline(const Arrays& arrays, DType real, const Extension& extension,
                       const SampleSolver& solver, const Worker& worker) {
  Prefilter prefilter(arrays, real, extension);
  const Batch& batch = arrays.batch;
  // Slices that share their images would each find the same coefficients.
  if (prefilter.bytes() <= piece_bytes || batch.rank == 0 ||
      arrays.inputs[0].batch_strides[0] == 0) {
    const auto coefficients = worker.scratch(prefilter.bytes());
    return solver(arrays, prefilter.run(coefficients.get(), worker), worker);
  }
  const std::int64_t step = piece_bytes / (prefilter.bytes() / batch.extents[0]);
  for_each_slice(arrays, step, [&](const Arrays& piece) {
    solve_with_spline(piece, real, extension, solver, worker);
  });
}

}  // namespace

void check_sampling(Interpolation interpolation) {
  if (interpolation != Interpolation::area) return;
  fail_value(
      "interpolation is 'area', which only resize has; pass 'nearest', 'linear', 'cubic' or "
      "'spline'");
}

Array solve_samples(const Call& call, Interpolation interpolation, const Extension& extension,
                    const SampleSolver& solver) {
  const auto solve = [&](const Arrays& arrays, const Worker& worker) {
    if (interpolation != Interpolation::spline) return solver(arrays, {}, worker);
    solve_with_spline(arrays, call.arrays().results[0].dtype, extension, solver, worker);
  };
  return call.solve_pictures(1, std::cref(solve));  // A copy would not fit without the heap.
}

}  // namespace tilewise::ops
