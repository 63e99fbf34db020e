// Vectors for the usual case of sampling's derivatives: linear interpolation in float32, of samples
// whose four taps are all pixels. Arrays have room for a whole run.
#pragma once

#include <array>
#include <cstdint>

#include "core/portable/adjoint/taps.hpp"
#include "cpu/runtime/prefetch.hpp"

namespace tilewise::cpu::samples {

inline constexpr std::int64_t run_samples = 256;
inline constexpr int samples_a_fetch = 32;

// So many channels' sums lie side by side, so that one vector serves them all.
inline constexpr std::int64_t most_images = 4;

template <class T>
using Each = std::array<T, run_samples>;

using portable::Xy;

struct InnerSamples {
  int count;                 // With the others, which have negative fractions.
  std::int32_t row_stride;   // No index overflows with it.
  Each<std::int32_t> index;  // Of the first tap.
  Xy<Each<float>> fractions;

  // Those of the others that may have a pixel among their taps.
  int outer_count;
  Each<int> outer;
};

// Fills in all but the first two members. The image has at least two rows and columns.
void locate(const Xy<Each<double>>& positions, const Xy<double>& nudge,
            const portable::Sampled& image, Boundary boundary, InnerSamples& samples);

// Adds each sample's slopes times its factor.
void add_slopes(const InnerSamples& samples, const float* image, const Each<float>& factors,
                Xy<Each<float>>& slopes, Prefetcher& next);

// Adds the terms of `most_images` channels, unless one is not finite, which a weight of 0 would
// spread. Then it gives false.
bool add_terms(const InnerSamples& samples, const Each<float>* gradients, double* sums);

// Writes the first channels of such sums as images.
void store_channels(const double* sums, std::int64_t channels, std::int64_t pixels, float* images);

}  // namespace tilewise::cpu::samples
