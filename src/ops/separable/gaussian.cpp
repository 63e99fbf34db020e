#include "ops/separable/gaussian.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

#include "core/cutting.hpp"
#include "core/dispatch.hpp"
#include "core/portable/boundary.hpp"
#include "ops/separable/separable.hpp"
#include "tilewise/operations.hpp"

namespace tilewise {
namespace {

// Every weight is computed, also where they are then folded onto a smaller image.
constexpr double max_sigma = 1e6;

// Up to this, SciPy leaves the axis as it is, whatever the order.
constexpr double no_sigma = 1e-15;

// What lies between two passes, unless one image is larger.
constexpr std::int64_t piece_bytes = 64 << 20;

void check_options(PerAxis sigma, Size order) {
  for (const double each : {sigma.rows, sigma.cols}) {
    if (each >= 0 && each <= max_sigma) continue;
    fail_value("sigma is {}; it must be a number of pixels from 0 to {}", each, max_sigma);
  }
  for (const std::int64_t each : {order.rows, order.cols}) {
    if (each < 0 || each > 2) fail_value("order is {}; it must be 0, 1 or 2", each);
  }
}

// `weight(y, x)` gives the elements.
template <class Weight>
Array make_mask(Size size, DType dtype, const Weight& weight) {
  Array mask({size.rows, size.cols}, dtype);
  with_real_type(dtype, [&]<class Real>(std::type_identity<Real>) {
    auto* to = static_cast<Real*>(mask.view().data);
    for (std::int64_t y = 0; y < size.rows; ++y) {
      for (std::int64_t x = 0; x < size.cols; ++x) *to++ = static_cast<Real>(weight(y, x));
    }
  });
  return mask;
}

CorrelateProblem correlation(const Arrays& arrays, const ops::Filtering& filtering) {
  return {.batch = arrays.batch,
          .images = arrays.inputs[0],
          .masks = arrays.inputs[1],
          .result = arrays.results[0],
          .padding = filtering.sliding.padding_from(arrays.first),
          .extension = filtering.extension};
}

// Each pass takes its own quickest way.
void run_in_two_passes(const Arrays& arrays, const ops::Filtering& filtering,
                       const ops::Worker& worker) {
  CorrelateProblem down = correlation(arrays, filtering);
  CorrelateProblem along = down;
  down.masks.rows = filtering.window.rows;
  down.masks.cols = down.masks.row_stride = 1;
  down.padding.left = 0;
  const auto between = worker.scratch(result_bytes(down.batch, down.result));
  down.result.data = between.get();
  worker.run(down);

  advance(along.masks, filtering.window.rows);
  along.masks.cols = along.masks.row_stride = filtering.window.cols;
  along.padding.top = 0;
  along.batch = {.rank = std::min(down.batch.rank, 1), .extents = {down.batch.count()}};
  along.images = {.data = between.get(),
                  .dtype = down.result.dtype,
                  .on_host = worker.queue == nullptr,
                  .rows = down.result.rows,
                  .cols = down.result.cols,
                  .row_stride = down.result.cols,
                  .batch_strides = {down.result.item_size()}};
  worker.run(along);
}

void run_in_pieces(const Arrays& arrays, const ops::Filtering& filtering,
                   const ops::Worker& worker) {
  const Batch& batch = arrays.batch;
  const std::int64_t bytes = result_bytes(batch, arrays.results[0]);
  if (bytes <= piece_bytes || batch.rank == 0) return run_in_two_passes(arrays, filtering, worker);
  ops::for_each_slice(arrays, piece_bytes / (bytes / batch.extents[0]),
                      [&](const Arrays& piece) { run_in_pieces(piece, filtering, worker); });
}

Array smooth(const ConstView& view, PerAxis sigma, const GaussianOptions& options,
             const Context& context) {
  const ops::Input images = ops::image_input("images", view, context.channel_axis);
  check_options(sigma, options.order);
  ops::Output output =
      ops::rounded({images.item.rows, images.item.cols}, ops::natural_dtype({view.dtype}), context);
  const DType dtype = output.real();
  const std::vector<double> column =
      ops::gaussian_weights(images.item.rows, sigma.rows, options.order.rows, options.boundary);
  const std::vector<double> row =
      ops::gaussian_weights(images.item.cols, sigma.cols, options.order.cols, options.boundary);
  const Size window{std::ssize(column), std::ssize(row)};
  const Array factors = make_mask({1, window.rows + window.cols}, dtype, [&](auto, std::int64_t i) {
    return i < window.rows ? column[i] : row[i - window.rows];
  });

  // A derivative's weights do not add up to 1, and SciPy's second pass still meets the fill itself.
  const bool refills = options.boundary == Boundary::constant && options.fill != 0 &&
                       options.order.rows > 0 && sigma.rows > no_sigma;
  const ops::Filtering filtering{window,
                                 ops::slide(images, "sigma", window, Mode::same),
                                 {options.boundary, options.fill},
                                 refills};
  const ConstView factors_view = factors;
  // Transforms beat longer factors, whose bands would also mostly read each other's rows.
  const bool is_fused = window.rows + window.cols <= max_running_weights;
  output.allows_bands = is_fused;
  ops::Call call({images, ops::masks_input(factors_view)}, {output}, context);
  if (!call.has_work()) return call.result(0);

  if (is_fused) {
    if (auto result = filtering.run_as_picture(call, ops::Masks::factors)) return *result;
    if (refills || ops::chooses_factors(filtering.times(call))) return filtering.run(call, factors);
  } else if (refills || std::min(window.rows, window.cols) > 1) {
    return call.solve([&](const Arrays& arrays, const ops::Worker& worker) {
      run_in_pieces(arrays, filtering, worker);
    });
  }
  const Array mask = make_mask(window, dtype, [&](auto y, auto x) { return column[y] * row[x]; });
  const ConstView mask_view = mask;
  call.substitute(1, ops::masks_input(mask_view));
  if (auto result = filtering.run_as_picture(call, ops::Masks::whole)) return *result;
  return call.run([&](const Arrays& arrays) { return correlation(arrays, filtering); });
}

}  // namespace

std::vector<double> ops::gaussian_weights(std::int64_t side, double sigma, std::int64_t order,
                                          Boundary boundary) {
  if (sigma <= no_sigma || side == 0) return {1};
  const auto radius = static_cast<std::int64_t>(std::floor(4 * sigma + 0.5));
  const bool is_flat = side == 1 && boundary != Boundary::constant;
  const std::int64_t period = is_flat ? 1 : period_of(side, boundary);
  const std::int64_t count = std::min(2 * radius + 1, period != 0 ? period : 2 * side + 1);
  const double variance = sigma * sigma;

  std::vector<long double> sums(count);
  long double total = 0;
  for (std::int64_t offset = -radius; offset <= radius; ++offset) {
    const auto x = static_cast<double>(offset);
    const double bell = std::exp(-0.5 / variance * (x * x));
    const double shape = order == 0 ? 1 : (order == 1 ? x : x * x / variance - 1) / variance;
    const Boundary folding = period != 0 ? Boundary::wrap : Boundary::nearest;
    sums[extended_index(offset + count / 2, count, folding)] += bell * shape;
    total += bell;
  }
  std::vector<double> weights(count);
  std::ranges::transform(sums, weights.begin(),
                         [total](long double sum) { return static_cast<double>(sum / total); });
  return weights;
}

Array gaussian(const ConstView& images, PerAxis sigma, const GaussianOptions& options,
               const Context& context) {
  return named("gaussian", [&] { return smooth(images, sigma, options, context); });
}

}  // namespace tilewise
