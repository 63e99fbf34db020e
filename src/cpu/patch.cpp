#include "cpu/patch.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <type_traits>

#include "core/boundary.hpp"
#include "core/dispatch.hpp"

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
  taps.fraction = position - static_cast<double>(whole);
  if constexpr (Taps == 1) {
    whole += taps.fraction >= 0.5 ? 1 : 0;
    taps.fraction = 0;
  }
  for (int i = 0; i < Taps; ++i) {
    taps.pixels[i] = extended_index(whole - taps_before(Taps) + i, size, boundary);
  }
  return taps;
}

template <int Taps, class Real>
void load_with_taps(const PatchRequest& request, Real* patches, Real* fraction_x,
                    Real* fraction_y) {
  constexpr std::int64_t area = std::int64_t{Taps} * Taps;
  constexpr std::int64_t group = 64;
  constexpr std::int64_t no_pixel = std::numeric_limits<std::int64_t>::min();
  const Operand& images = request.images;
  const auto fill = static_cast<Real>(request.extension.fill);
  // Fetched in a loop of their own, where many cache misses overlap.
  std::array<std::int64_t, group * area> offsets{};
  for (std::int64_t first = 0; first < request.count; first += group) {
    const std::int64_t count = std::min(group, request.count - first);
    std::int64_t* offset = offsets.data();
    for (std::int64_t i = first; i < first + count; ++i) {
      const auto x = find_taps<Taps>(request.x[i], images.cols, request.extension.boundary);
      const auto y = find_taps<Taps>(request.y[i], images.rows, request.extension.boundary);
      const bool only_fill = (x.only_fill || y.only_fill) && !std::isnan(x.fraction + y.fraction);
      fraction_x[i] = only_fill ? 0 : static_cast<Real>(x.fraction);
      fraction_y[i] = only_fill ? 0 : static_cast<Real>(y.fraction + 0 * x.fraction);
      for (const std::int64_t row : y.pixels) {
        for (const std::int64_t col : x.pixels) {
          *offset++ =
              (row | col) < 0 ? no_pixel : row * images.row_stride + col * images.col_stride;
        }
      }
    }
    with_element_type(images.dtype, [&]<class T>(std::type_identity<T>) {
      const T* image = static_cast<const T*>(images.data) + request.offset;
      for (std::int64_t i = 0; i < count * area; ++i) {
        *patches++ = offsets[i] == no_pixel ? fill : static_cast<Real>(image[offsets[i]]);
      }
    });
  }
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
