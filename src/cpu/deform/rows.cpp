// These are plain loops over the portable mathematics, in short stages whose arrays the compiler
// can tell apart, and so turns into vectors.
#include "cpu/deform/rows.hpp"

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "cpu/runtime/target.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/deform/rows.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tilewise::cpu::HWY_NAMESPACE {
namespace {

using deform::Window;

constexpr int run = 128;  // Pixels at a time.

template <int power>
void sum_windows_as(const float* HWY_RESTRICT values, std::int64_t stride,
                    const float (&given)[Window::reach + 1], float* HWY_RESTRICT result,
                    int count) {
  float taps[Window::reach + 1];
  std::ranges::copy(given, taps);
  for (int x = 0; x < count; ++x)
    result[x] = deform::windowed<power>(taps, [&](int d) { return values[x + d * stride]; });
}

template <class Real>
void reveal_row_as(const deform::Reveal& step, std::int64_t index, int y) {
  const int cols = step.cells.cols;
  const auto one_by_one = [&](int x) { deform::apply<Real>(step, index, y, x); };
  if (y == 0 || y == step.cells.rows - 1) {
    for (int x = 0; x < cols; ++x) one_by_one(x);
    return;
  }
  const deform::Gauge& gauge = step.sources.gauges[index];
  const auto noise = static_cast<Real>(gauge.noise);
  const auto mean = static_cast<Real>(gauge.mean);
  const auto gain = static_cast<Real>(gauge.gain);
  const std::int64_t pitch = step.sources.frames(index).pixels.row_stride;
  for (int first = 1; first < cols - 1; first += run) {
    const int count = std::min(run, cols - 1 - first);
    const Real* pixels = step.sources.row<Real>(index, y) + first;
    float scene[run];
    int is_odd[run];
    int odd_ones = 0;
    for (int x = 0; x < count; ++x) {
      const auto at = [&](int down, int across) { return pixels[down * pitch + x + across]; };
      scene[x] = portable::scaled_pixel(pixels[x], mean, gain);
      is_odd[x] = deform::Relief<Real>::of(at).is_ordinary(noise) ? 0 : 1;
      odd_ones += is_odd[x];
    }
    std::copy_n(scene, count, step.scenes + step.cells.index(index, y, first));
    for (int x = 0; odd_ones > 0; odd_ones -= is_odd[x++]) {
      if (is_odd[x] != 0) one_by_one(first + x);
    }
  }
  one_by_one(0);
  one_by_one(cols - 1);
}

}  // namespace

void run_sum_windows(const float* values, std::int64_t stride,
                     const float (&taps)[Window::reach + 1], int power, float* result, int count) {
  const auto sum = power == 0   ? sum_windows_as<0>
                   : power == 1 ? sum_windows_as<1>
                                : sum_windows_as<2>;
  sum(values, stride, taps, result, count);
}

void run_reveal_row(const deform::Reveal& step, DType real, std::int64_t index, int y) {
  (real == DType::float32 ? reveal_row_as<float> : reveal_row_as<double>)(step, index, y);
}

void run_halve_row(const deform::Halve& step, std::int64_t index, int y) {
  const int last = step.cells.cols - 1;
  const bool is_inside = y > 0 && y < step.cells.rows - 1;
  float* halves = step.halves + step.cells.index(index, y, 0);
  const std::int64_t pitch = step.scenes.size.x;
  int gaps = 0;
  for (int first = 1; first < (is_inside ? last : 0); first += run) {
    const int count = std::min(run, last - first);
    const float* pixels = step.scenes.row(index, 2 * y) + (std::int64_t{2} * first - 1);
    float columns[2 * run + 2];
    for (int x = 0; x < 2 * count + 2; ++x)
      columns[x] = portable::halving_blur([&](int down) { return pixels[down * pitch + x]; });
    for (int x = 0; x < count; ++x) {
      halves[first + x] =
          portable::halving_blur([&](int across) { return columns[2 * x + 1 + across]; });
      gaps += std::isnan(halves[first + x]) ? 1 : 0;
    }
  }
  for (int x = 0; x <= last; x += is_inside && gaps == 0 ? last : 1) {
    if (!is_inside || x == 0 || x == last || std::isnan(halves[x]))
      deform::apply<float>(step, index, y, x);
  }
}

void run_band_row(const deform::CutBands& step, std::int64_t index, int y) {
  constexpr int far = deform::band_distance;
  const portable::Xy<int> size = step.scenes.size;
  const int row = y - step.border.y;
  float* HWY_RESTRICT bands = step.bands + step.cells.index(index, y, 0);
  std::fill_n(bands, step.cells.cols, 0.0F);
  if (step.is_moved(index)) {
    for (int x = 0; x < step.cells.cols; ++x) deform::apply<float>(step, index, y, x);
  } else if (row >= far && row < size.y - far) {
    const float* HWY_RESTRICT pixels = step.scenes.row(index, row);
    const std::int64_t pitch = size.x;
    bands += step.border.x;
    for (int x = far; x < size.x - far; ++x)
      bands[x] =
          deform::band_of([&](int down, int across) { return pixels[down * pitch + x + across]; });
  }
}

}  // namespace tilewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tilewise::cpu {

HWY_EXPORT(run_sum_windows);
HWY_EXPORT(run_reveal_row);
HWY_EXPORT(run_halve_row);
HWY_EXPORT(run_band_row);

void sum_windows(const float* values, std::int64_t stride,
                 const float (&taps)[deform::Window::reach + 1], int power, float* result,
                 int count) {
  TILEWISE_DISPATCH(run_sum_windows)(values, stride, taps, power, result, count);
}

void reveal_row(const deform::Reveal& step, DType real, std::int64_t index, int y) {
  TILEWISE_DISPATCH(run_reveal_row)(step, real, index, y);
}

void halve_row(const deform::Halve& step, std::int64_t index, int y) {
  TILEWISE_DISPATCH(run_halve_row)(step, index, y);
}

void band_row(const deform::CutBands& step, std::int64_t index, int y) {
  TILEWISE_DISPATCH(run_band_row)(step, index, y);
}

}  // namespace tilewise::cpu
#endif
