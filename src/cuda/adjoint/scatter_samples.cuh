// The gradient by sampled images where so many samples crowd on a pixel that one thread must not
// gather them. It is queued after every gathering, and mostly finds nothing to do.
//
// A thread takes a sample, and adds its terms as integers, whose sum is the same in any order. Each
// pixel has a scale of its own, from its largest term, which a first pass leaves in the result.
#pragma once

#include "cuda/adjoint/samples.cuh"

namespace tilewise::device {

using Stage = ScatterSamplesArguments::Stage;

// A second word takes what the first rounds off.
constexpr int words = is_same<Real, double> ? 2 : 1;

TILEWISE_DEVICE bool is_finite(Real value) { return value * 0 == 0; }

// A term times 2 to this is under 2^sum_bits.
TILEWISE_DEVICE int scale_of(Real largest, const ScatterSamplesArguments& arguments) {
  return arguments.sum_bits - 1 - ilogb(static_cast<double>(largest));
}

TILEWISE_DEVICE void scatter_term(const ScatterSamplesArguments& arguments, Long pixel, Real term) {
  Real* largest = static_cast<Real*>(arguments.result) + pixel;
  if (term == 0) return;
  if (arguments.stage == Stage::measure) {
    const Real size =
        is_finite(term) ? fabs(term) : static_cast<Real>(float_from_bits(0x7F800000U));
    if (size > *largest) raise_to(largest, size);
  } else if (is_finite(*largest)) {
    const double scaled = scalbn(static_cast<double>(term), scale_of(*largest, arguments));
    const double whole = rint(scaled);
    add_to(arguments.sums + words * pixel, static_cast<Long>(whole));
    if constexpr (words == 2) {
      add_to(arguments.sums + words * pixel + 1,
             static_cast<Long>(rint(scalbn(scaled - whole, arguments.sum_bits))));
    }
  }
}

TILEWISE_DEVICE void scatter_sample(const ScatterSamplesArguments& arguments, Long index) {
  const Long row = index / arguments.sample_cols.value;
  const Long image = row / arguments.sample_rows.value;
  const auto field = static_cast<int>(image / arguments.terms);
  const Numbered sample{static_cast<int>(image - Long{field} * arguments.terms),
                        static_cast<int>(index - row * arguments.sample_cols.value),
                        static_cast<int>(row - image * arguments.sample_rows.value)};
  Taps found;
  if (!find_taps(sample.in(field, arguments), arguments.sampled, found)) return;
  const Reader<shape.given> given(arguments.given);
  const auto* gradient =
      given.item(field) + (sample.term * arguments.given_step + given.offset(sample.y, sample.x));
  const Xy<int> size = arguments.sampled.size;
  TILEWISE_UNROLL_BY(1)
  for (int channel = 0; channel < arguments.channels; ++channel) {
    const Real value = convert<Real>(gradient[channel * given.plane_stride()]);
    const Long top = (Long{field} * arguments.channels + channel) * size.y;
    TILEWISE_UNROLL_BY(1)
    for (int tap = 0; tap < taps * taps; ++tap) {
      const int i = tap / taps;
      const int j = tap % taps;
      const Real weight = found.y.weights[i] * found.x.weights[j];
      if (!found.is_inside(i, j) || weight == 0) continue;
      scatter_term(arguments, (top + found.y.pixels[i]) * size.x + found.x.pixels[j],
                   weight * value);
    }
  }
}

TILEWISE_DEVICE void convert_pixel(const ScatterSamplesArguments& arguments, Long pixel) {
  Real& result = static_cast<Real*>(arguments.result)[pixel];
  Long* sums = arguments.sums + words * pixel;
  if (arguments.stage == Stage::clear) {
    result = 0;
    sums[0] = sums[words - 1] = 0;
  } else if (!is_finite(result)) {
    result = not_a_number<Real>();
  } else if (result != 0) {
    auto sum = static_cast<double>(sums[0]);
    if constexpr (words == 2) sum += scalbn(static_cast<double>(sums[1]), -arguments.sum_bits);
    result = static_cast<Real>(scalbn(sum, -scale_of(result, arguments)));
  }
}

}  // namespace tilewise::device

using namespace tilewise;
using namespace tilewise::device;

TILEWISE_KERNEL(SamplesShape::threads, 1)
scatter_samples(TILEWISE_PARAMETER ScatterSamplesArguments arguments,
                TILEWISE_PARAMETER HostBytes<0>) {
  wait_for_previous_kernel();
  if (arguments.is_crowded != nullptr && *arguments.is_crowded == 0) return;
  if (arguments.stage == Stage::measure || arguments.stage == Stage::add) {
    for_each_index(arguments.fields * samples_in_field(arguments),
                   [&](Long index) { scatter_sample(arguments, index); });
  } else {
    for_each_index(arguments.fields * arguments.channels * pixels_in(arguments.sampled),
                   [&](Long pixel) { convert_pixel(arguments, pixel); });
  }
}
