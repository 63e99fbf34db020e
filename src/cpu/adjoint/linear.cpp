#include "cpu/adjoint/linear.hpp"

#include <algorithm>

#include "cpu/runtime/target.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/adjoint/linear.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/sample/interpolate-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tilewise::cpu::HWY_NAMESPACE {

using samples::Each;
using samples::InnerSamples;
using samples::most_images;
using samples::Xy;

// It also fills the rest of the last vector of floats.
void locate_inner(const Xy<Each<double>>& positions, const Xy<double>& nudge,
                  const portable::Sampled& image, Boundary boundary, InnerSamples& samples) {
  const hn::ScalableTag<double> d;
  const hn::Rebind<std::int32_t, decltype(d)> ints;
  const hn::Rebind<float, decltype(d)> floats;
  using V = hn::Vec<decltype(d)>;
  const auto within = [&](V value, double least, double most) HWY_ATTR {
    return hn::And(hn::Ge(value, hn::Set(d, least)), hn::Le(value, hn::Set(d, most)));
  };
  const auto fraction = [&](V rest, double by) HWY_ATTR {
    return hn::IfThenElseZero(hn::Gt(rest, hn::Set(d, 2 * by)), hn::Sub(rest, hn::Set(d, by)));
  };
  const auto [cols, rows] = image.size;
  const V origin = hn::Set(d, image.origin);
  const V stride = hn::Set(d, samples.row_stride);
  const int count = samples.count;
  int outer = 0;
  for (int k = 0; k < round_up(count, full_lanes<float>); k += lanes_of<decltype(d)>) {
    const V x = hn::Sub(hn::LoadU(d, &positions.x[k]), origin);
    const V y = hn::Sub(hn::LoadU(d, &positions.y[k]), origin);
    const V left = hn::Floor(x);
    const V top = hn::Floor(y);
    const auto is_inner = hn::And(within(left, 0, cols - 2), within(top, 0, rows - 2));
    const V index = hn::IfThenElseZero(is_inner, hn::MulAdd(top, stride, left));
    const V along = hn::IfThenElse(is_inner, fraction(hn::Sub(x, left), nudge.x), hn::Set(d, -1));
    hn::StoreU(hn::DemoteTo(ints, index), ints, &samples.index[k]);
    hn::StoreU(hn::DemoteTo(floats, along), floats, &samples.fractions.x[k]);
    hn::StoreU(hn::DemoteTo(floats, fraction(hn::Sub(y, top), nudge.y)), floats,
               &samples.fractions.y[k]);
    auto is_outer = hn::Not(is_inner);
    if (boundary == Boundary::constant) {
      is_outer = hn::And(is_outer, hn::And(within(left, -1, cols - 1), within(top, -1, rows - 1)));
    }
    if (hn::AllFalse(d, is_outer)) continue;
    std::array<std::uint8_t, 8> bits{};
    hn::StoreMaskBits(d, is_outer, bits.data());
    for (int lane = 0; lane < lanes_of<decltype(d)> && k + lane < count; ++lane) {
      if ((bits[0] >> lane & 1) != 0) samples.outer[outer++] = k + lane;
    }
  }
  samples.outer_count = outer;
}

void add_inner_slopes(const InnerSamples& samples, const float* image, const Each<float>& factors,
                      Xy<Each<float>>& slopes, Prefetcher& next) {
  const hn::ScalableTag<float> d;
  using V = hn::Vec<decltype(d)>;
  const std::int64_t stride = samples.row_stride;
  for (int k = 0, count = samples.count; k < count; k += full_lanes<float>) {
    if (k % samples::samples_a_fetch == 0) next.step();
    const V x = hn::LoadU(d, &samples.fractions.x[k]);
    const V y = hn::LoadU(d, &samples.fractions.y[k]);
    const V factor = hn::LoadU(d, &factors[k]);
    const auto counts = hn::AndNot(hn::Eq(factor, hn::Zero(d)), hn::Ge(x, hn::Zero(d)));
    if (hn::AllFalse(d, counts)) continue;
    V taps[2][2];
    load_taps(d, image, stride, &samples.index[k], taps);
    const V along = hn::Sub(taps[0][1], taps[0][0]);
    const V down = hn::Sub(taps[1][0], taps[0][0]);
    const V twist = hn::Sub(hn::Sub(taps[1][1], taps[1][0]), along);
    const auto add = [&](V slope, float* sums) HWY_ATTR {
      const V term = hn::IfThenElseZero(counts, hn::Mul(slope, factor));
      hn::StoreU(hn::Add(hn::LoadU(d, sums), term), d, sums);
    };
    add(hn::MulAdd(twist, y, along), &slopes.x[k]);
    add(hn::MulAdd(twist, x, down), &slopes.y[k]);
  }
}

bool add_inner_terms(const InnerSamples& samples, const Each<float>* gradients, double* sums) {
  const hn::ScalableTag<float> d;
  std::array<float, most_images * samples::run_samples> values;
  auto zeros = hn::Zero(d);
  const int count = samples.count;
  for (int k = 0; k < count; k += full_lanes<float>) {
    const auto live = hn::FirstN(d, static_cast<std::size_t>(count - k));
    const auto load = [&](int channel) HWY_ATTR {
      const auto value = hn::IfThenElseZero(live, hn::LoadU(d, &gradients[channel][k]));
      zeros = hn::Or(zeros, hn::Sub(value, value));
      return value;
    };
    hn::StoreInterleaved4(load(0), load(1), load(2), load(3), d, &values[most_images * k]);
  }
  if (!hn::AllTrue(d, hn::Eq(zeros, hn::Zero(d)))) return false;

  const hn::CappedTag<double, most_images> wide;
  const hn::Rebind<float, decltype(wide)> narrow;
  using V = hn::Vec<decltype(wide)>;
  const std::int64_t row = most_images * samples.row_stride;
  for (int k = 0; k < count; ++k) {
    if (samples.fractions.x[k] < 0) continue;
    const V x = hn::Set(wide, samples.fractions.x[k]);
    const V y = hn::Set(wide, samples.fractions.y[k]);
    const V rest = hn::Sub(hn::Set(wide, 1), x);
    for (int lane = 0; lane < most_images; lane += lanes_of<decltype(wide)>) {
      const V value = hn::PromoteTo(wide, hn::LoadU(narrow, &values[most_images * k + lane]));
      const auto add = [&](V share, double* pair) HWY_ATTR {
        double* second = pair + most_images;
        hn::StoreU(hn::MulAdd(share, rest, hn::LoadU(wide, pair)), wide, pair);
        hn::StoreU(hn::MulAdd(share, x, hn::LoadU(wide, second)), wide, second);
      };
      double* first = sums + (most_images * samples.index[k] + lane);
      const V lower = hn::Mul(value, y);
      add(hn::Sub(value, lower), first);
      add(lower, first + row);
    }
  }
  return true;
}

void store_as_images(const double* sums, std::int64_t channels, std::int64_t pixels,
                     float* images) {
  const hn::ScalableTag<double> d;
  const hn::Rebind<float, decltype(d)> floats;
  std::int64_t i = 0;
  for (; i + full_lanes<double> <= pixels; i += full_lanes<double>) {
    hn::Vec<decltype(d)> each[most_images];
    hn::LoadInterleaved4(d, sums + most_images * i, each[0], each[1], each[2], each[3]);
    for (std::int64_t channel = 0; channel < most_images; ++channel) {
      if (channel == channels) break;
      hn::StoreU(hn::DemoteTo(floats, each[channel]), floats, images + (channel * pixels + i));
    }
  }
  for (; i < pixels; ++i) {
    for (std::int64_t channel = 0; channel < channels; ++channel) {
      images[channel * pixels + i] = static_cast<float>(sums[most_images * i + channel]);
    }
  }
}

}  // namespace tilewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tilewise::cpu {

HWY_EXPORT(locate_inner);
HWY_EXPORT(add_inner_slopes);
HWY_EXPORT(add_inner_terms);
HWY_EXPORT(store_as_images);

void samples::locate(const Xy<Each<double>>& positions, const Xy<double>& nudge,
                     const portable::Sampled& image, Boundary boundary, InnerSamples& samples) {
  TILEWISE_DISPATCH(locate_inner)(positions, nudge, image, boundary, samples);
}

void samples::add_slopes(const InnerSamples& samples, const float* image,
                         const Each<float>& factors, Xy<Each<float>>& slopes, Prefetcher& next) {
  TILEWISE_DISPATCH(add_inner_slopes)(samples, image, factors, slopes, next);
}

bool samples::add_terms(const InnerSamples& samples, const Each<float>* gradients, double* sums) {
  return TILEWISE_DISPATCH(add_inner_terms)(samples, gradients, sums);
}

void samples::store_channels(const double* sums, std::int64_t channels, std::int64_t pixels,
                             float* images) {
  TILEWISE_DISPATCH(store_as_images)(sums, channels, pixels, images);
}

}  // namespace tilewise::cpu
#endif
