#include "cpu/sample/patch.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <type_traits>

#include "core/dispatch.hpp"
#include "core/portable/boundary.hpp"
#include "cpu/runtime/blocks.hpp"

namespace tilewise::cpu {
namespace {

// Where a point's taps lie along one axis, with -1 for the fill.
template <int Taps>
struct AxisTaps {
  std::array<std::int64_t, Taps> pixels{};
  double fraction = 0;
  bool only_fill = false;
};

template <int Taps>
AxisTaps<Taps> find_taps(double position, std::int64_t size, Boundary boundary) {
  constexpr double reach = reach_of(Taps);
  const double beyond = static_cast<double>(size - 1) + reach;
  AxisTaps<Taps> taps;
  if (!(position > -reach && position < beyond)) {
    const auto period = static_cast<double>(period_of(size, boundary));
    if (period == 0) {
      position = std::clamp(position, -reach, beyond);
    } else if (std::abs(position) > 0x1p52) {
      position = std::fmod(position, period);  // Exact, and NaN for an infinite position.
    }
    if (std::isnan(position)) return {.fraction = position};
    taps.only_fill = boundary == Boundary::constant;
  }
  auto whole = static_cast<std::int64_t>(position);
  whole -= static_cast<double>(whole) > position ? 1 : 0;
  const Split at = split(Taps, position, whole);
  taps.fraction = at.fraction;
  for (int i = 0; i < Taps; ++i) taps.pixels[i] = extended_index(at.first_tap + i, size, boundary);
  return taps;
}

constexpr std::int64_t no_pixel = std::numeric_limits<std::int64_t>::min();

// Where the taps of any point lie in the plane, with `no_pixel` for the fill.
template <int Taps>
struct Patch {
  [[gnu::noinline]] Patch(const PatchRequest& request, std::int64_t point) {
    const Operand& images = request.images;
    const auto x = find_taps<Taps>(request.x[point], images.cols, request.extension.boundary);
    const auto y = find_taps<Taps>(request.y[point], images.rows, request.extension.boundary);
    if (std::isnan(x.fraction) || std::isnan(y.fraction)) {
      fraction_y = std::numeric_limits<double>::quiet_NaN();
    } else if (!x.only_fill && !y.only_fill) {
      fraction_x = x.fraction;
      fraction_y = y.fraction;
    }
    std::int64_t* offset = offsets.data();
    for (const std::int64_t row : y.pixels) {
      for (const std::int64_t col : x.pixels) {
        *offset++ = (row | col) < 0 ? no_pixel : row * images.row_stride + col * images.col_stride;
      }
    }
  }

  std::array<std::int64_t, Taps * Taps> offsets{};
  double fraction_x = 0;
  double fraction_y = 0;
};

// Scattered points mostly miss the cache, so their pixels are asked for well ahead.
template <int Taps, class T, class Real>
void load_from(const T* image, const PatchRequest& request, Real* patches, Real* fraction_x,
               Real* fraction_y) {
  constexpr std::int64_t lookahead = 24;
  constexpr int before = taps_before(Taps);
  const Operand images = request.images;
  const auto end_x = static_cast<double>(images.cols - reach_of(Taps));
  const auto end_y = static_cast<double>(images.rows - reach_of(Taps));
  const auto is_inside = [&](double x, double y) {
    return x >= before && x < end_x && y >= before && y < end_y;
  };
  for (std::int64_t i = 0; i < request.count; ++i) {
    const std::int64_t soon = std::min(i + lookahead, request.count - 1);
    if (is_inside(request.x[soon], request.y[soon])) {
      const T* pixel = image + static_cast<std::int64_t>(request.x[soon]) * images.col_stride +
                       (static_cast<std::int64_t>(request.y[soon]) - before) * images.row_stride;
      for (int down = 0; down < Taps; ++down) prefetch(pixel + down * images.row_stride, 0);
    }
    const double x = request.x[i];
    const double y = request.y[i];
    if (is_inside(x, y)) [[likely]] {
      const Split col = split(Taps, x, static_cast<std::int64_t>(x));
      const Split row = split(Taps, y, static_cast<std::int64_t>(y));
      fraction_x[i] = static_cast<Real>(col.fraction);
      fraction_y[i] = static_cast<Real>(row.fraction);
      const T* first =
          image + col.first_tap * images.col_stride + row.first_tap * images.row_stride;
      for (int down = 0; down < Taps; ++down) {
        for (int along = 0; along < Taps; ++along) {
          *patches++ =
              static_cast<Real>(first[down * images.row_stride + along * images.col_stride]);
        }
      }
      continue;
    }
    const Patch<Taps> patch(request, i);
    fraction_x[i] = static_cast<Real>(patch.fraction_x);
    fraction_y[i] = static_cast<Real>(patch.fraction_y);
#pragma GCC unroll 1
    for (const std::int64_t offset : patch.offsets) {
      *patches++ = offset == no_pixel ? static_cast<Real>(request.extension.fill)
                                      : static_cast<Real>(image[offset]);
    }
  }
}

template <int Taps, class Real>
void load_with_taps(const PatchRequest& request, Real* patches, Real* fraction_x,
                    Real* fraction_y) {
  with_element_type(request.images.dtype, [&]<class T>(std::type_identity<T>) {
    load_from<Taps>(static_cast<const T*>(request.images.data) + request.offset, request, patches,
                    fraction_x, fraction_y);
  });
}

template <class Real>
void load(const PatchRequest& request, Real* patches, Real* fraction_x, Real* fraction_y) {
  switch (request.taps) {
    case 1:
      return load_with_taps<1>(request, patches, fraction_x, fraction_y);
    case 2:
      return load_with_taps<2>(request, patches, fraction_x, fraction_y);
    default:
      return load_with_taps<4>(request, patches, fraction_x, fraction_y);
  }
}

}  // namespace

void load_patches(const PatchRequest& request, float* patches, float* fraction_x,
                  float* fraction_y) {
  load(request, patches, fraction_x, fraction_y);
}

void load_patches(const PatchRequest& request, double* patches, double* fraction_x,
                  double* fraction_y) {
  load(request, patches, fraction_x, fraction_y);
}

}  // namespace tilewise::cpu
