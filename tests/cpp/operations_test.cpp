// Each operation against its formula. The Python suite goes further; these also run where it
// cannot, under the sanitizers and on emulated processors.
#include <array>
#include <vector>

#include "reference.hpp"

namespace tilewise {
namespace {

using Index = std::int64_t;

// Every mode and every boundary at least once.
constexpr auto edge_rules = std::to_array<FilterOptions>({{Mode::full, Boundary::constant, 0},
                                                          {Mode::valid, Boundary::constant, 0},
                                                          {Mode::same, Boundary::constant, 3},
                                                          {Mode::same, Boundary::nearest, 0},
                                                          {Mode::full, Boundary::reflect, 0},
                                                          {Mode::same, Boundary::mirror, 0},
                                                          {Mode::full, Boundary::wrap, 0}});

Index output_side(Index image, Index window, Mode mode) {
  return mode == Mode::full ? image + window - 1 : mode == Mode::same ? image : image - window + 1;
}

// Where the outputs start within those of `full`.
Index first_output(Index window, Mode mode) {
  return mode == Mode::full ? 0 : mode == Mode::same ? (window - 1) / 2 : window - 1;
}

ConstView with_bank_axis(ConstView images) {
  images.shape = {images.shape[0], 1, images.shape[1], images.shape[2]};
  images.strides = {images.strides[0], 0, images.strides[1], images.strides[2]};
  return images;
}

void check_filter(const Array& images, const Array& masks, const FilterOptions& options, bool flips,
                  DType dtype) {
  const Index rows = masks.shape()[1];
  const Index cols = masks.shape()[2];
  const Array result =
      (flips ? convolve : correlate)(with_bank_axis(images), masks, options, test_context());
  const Dims shape{images.shape()[0], masks.shape()[0],
                   output_side(images.shape()[1], rows, options.mode),
                   output_side(images.shape()[2], cols, options.mode)};
  const ConstView image_view = images;
  const ConstView mask_view = masks;
  expect_everywhere(result, shape, dtype, [&](const Dims& index) {
    const Index y = index[2] + first_output(rows, options.mode);
    const Index x = index[3] + first_output(cols, options.mode);
    Expected sum;
    for (Index i = 0; i < rows; ++i) {
      for (Index j = 0; j < cols; ++j) {
        sum.add(at(mask_view, {index[1], flips ? i : rows - 1 - i, flips ? j : cols - 1 - j}) *
                pixel(image_view, index[0], y - i, x - j, options.boundary, options.fill));
      }
    }
    return sum;
  });
}

TEST(Operations, ConvolveAppliesABankToSmallImages) {
  for (const FilterOptions& options : edge_rules) {
    check_filter(random_array<float>({37, 7, 9}), random_array<float>({3, 3, 4}), options, true,
                 DType::float32);
  }
}

TEST(Operations, CorrelateFiltersALargeIntegerImage) {
  for (const FilterOptions& options : edge_rules) {
    check_filter(random_array<std::uint8_t>({1, 41, 203}), random_array<float>({1, 4, 5}), options,
                 false, DType::float32);
  }
}

TEST(Operations, ConvolveTakesAMaskThatIsWorthATransform) {
  check_filter(random_array<float>({1, 60, 70}), random_array<float>({2, 31, 33}), {Mode::same},
               true, DType::float32);
  check_filter(random_array<double>({1, 60, 70}), random_array<double>({1, 31, 33}), {Mode::full},
               true, DType::float64);
}

TEST(Operations, ConvolveTakesAMaskLargerThanTheImage) {
  check_filter(random_array<double>({2, 5, 6}), random_array<double>({1, 19, 23}),
               {Mode::full, Boundary::reflect, 0}, true, DType::float64);
}

TEST(Operations, ConvolveReadsReversedViewsAndWritesStridedOnes) {
  const std::array image{1.0F, 2.0F, 3.0F};
  const std::array mask{1.0F, 10.0F};
  std::array<float, 8> out{};
  Context context = test_context();
  context.out = View{.data = out.data(), .shape = {1, 4}, .strides = {8, 2}};
  convolve({.data = &image[2], .shape = {1, 3}, .strides = {3, -1}}, view(mask.data(), {1, 2}), {},
           context);
  EXPECT_EQ(out, (std::array<float, 8>{3, 0, 32, 0, 21, 0, 10, 0}));
}

TEST(Operations, WeightedSumAddsLongAndWideStacks) {
  for (const Dims& shape : {Dims{2, 5000, 3, 3}, Dims{2, 7, 33, 65}, Dims{2, 1, 5, 4}}) {
    const Index terms = shape[1] == 1 ? 700 : shape[1];
    const Array stack = random_array<float>(shape);
    const Array weights = random_array<float>({terms});
    expect_everywhere(weighted_sum(stack, weights, test_context()), {2, shape[2], shape[3]},
                      DType::float32, [&](const Dims& i) {
                        Expected sum;
                        for (Index k = 0; k < terms; ++k) {
                          sum.add(at(weights, {k}) * at(stack, {i[0], k % shape[1], i[1], i[2]}));
                        }
                        return sum;
                      });
  }
}

TEST(Operations, DotPairsEachPatchWithItsReferences) {
  const Array patches = random_array<double>({5, 1, 13, 11});
  const Array references = random_array<double>({5, 7, 13, 11});
  expect_everywhere(
      dot(patches, references, test_context()), {5, 7}, DType::float64, [&](const Dims& i) {
        Expected sum;
        for (Index y = 0; y < 13; ++y) {
          for (Index x = 0; x < 11; ++x) {
            sum.add(at(patches, {i[0], 0, y, x}) * at(references, {i[0], i[1], y, x}));
          }
        }
        return sum;
      });
}

Expected score(std::vector<double> window, std::vector<double> pattern, Metric metric) {
  const bool removes_means = metric == Metric::zssd || metric == Metric::zncc;
  std::array<double, 2> energies{};
  for (std::vector<double>* side : {&window, &pattern}) {
    double mean = 0;
    for (const double value : *side) mean += value / static_cast<double>(side->size());
    for (double& value : *side) {
      if (removes_means) value -= mean;
      energies[side == &window ? 0 : 1] += value * value;
    }
  }
  Expected sum;
  for (std::size_t i = 0; i < window.size(); ++i) {
    const double difference = window[i] - pattern[i];
    sum.add(metric == Metric::product || metric == Metric::zncc ? window[i] * pattern[i]
            : metric == Metric::sad                             ? std::abs(difference)
                                                                : difference * difference);
  }
  if (metric == Metric::zssd) {
    return {.value = sum.value, .slack = 1e-4 * (energies[0] + energies[1])};
  }
  if (metric == Metric::zncc) {
    return {.value = sum.value / std::sqrt(energies[0] * energies[1]), .slack = 1e-4};
  }
  return sum;
}

TEST(Operations, MatchScoresEveryWindow) {
  for (const Dims& shape : {Dims{19, 12, 14}, Dims{1, 30, 75}}) {
    const Array regions = random_array<float>(shape);
    const Array templates = random_array<float>({shape[0], 6, 8});
    for (const Metric metric :
         {Metric::product, Metric::ssd, Metric::zssd, Metric::sad, Metric::zncc}) {
      expect_everywhere(match(regions, templates, metric, test_context()),
                        {shape[0], shape[1] - 5, shape[2] - 7}, DType::float32, [&](const Dims& i) {
                          std::vector<double> window(48);
                          std::vector<double> pattern(48);
                          for (Index k = 0; k < 48; ++k) {
                            window[k] = at(regions, {i[0], i[1] + k / 8, i[2] + k % 8});
                            pattern[k] = at(templates, {i[0], k / 8, k % 8});
                          }
                          return score(window, pattern, metric);
                        });
    }
  }
}

void check_box(const Array& images, Size size, bool is_mean, DType dtype) {
  const ConstView image_view = images;
  for (const FilterOptions& rule : edge_rules) {
    const Array result = (is_mean ? box_mean : box_sum)(
        images, size, {rule.mode, rule.boundary, rule.fill}, test_context());
    const Dims shape{images.shape()[0], output_side(images.shape()[1], size.rows, rule.mode),
                     output_side(images.shape()[2], size.cols, rule.mode)};
    const auto divisor = static_cast<double>(is_mean ? size.rows * size.cols : 1);
    expect_everywhere(result, shape, dtype, [&](const Dims& index) {
      const Index y = index[1] + first_output(size.rows, rule.mode);
      const Index x = index[2] + first_output(size.cols, rule.mode);
      Expected sum;
      for (Index i = 0; i < size.rows; ++i) {
        for (Index j = 0; j < size.cols; ++j) {
          sum.add(pixel(image_view, index[0], y - i, x - j, rule.boundary, rule.fill) / divisor);
        }
      }
      return sum;
    });
  }
}

TEST(Operations, BoxSumOfIntegersIsExact) {
  check_box(random_array<std::int32_t>({1, 37, 150}), {5, 4}, false, DType::int64);
}

TEST(Operations, BoxMeanAveragesSmallImages) {
  check_box(random_array<float>({19, 11, 13}), {2, 7}, true, DType::float32);
}

Array two_matrices() {
  return array_of<double>({2, 2, 3}, {0.9, -0.35, 2.137, 0.41, 1.1, -3.213,  //
                                      1, 0, 0.25, 0, 1, -1.75});
}

double mapped(const ConstView& matrices, Index item, Index y, Index x, Index channel) {
  return at(matrices, {item, channel, 0}) * static_cast<double>(x) +
         at(matrices, {item, channel, 1}) * static_cast<double>(y) +
         at(matrices, {item, channel, 2});
}

TEST(Operations, AffineGridMapsEveryPixel) {
  const Array matrices = two_matrices();
  expect_everywhere(affine_grid(matrices, {9, 37}, test_context()), {2, 9, 37, 2}, DType::float64,
                    [&](const Dims& i) {
                      return Expected{.value = mapped(matrices, i[0], i[1], i[2], i[3]),
                                      .slack = 1e-13};
                    });
}

// The weight of a pixel that lies `offset` after the point.
double tap(double offset, Interpolation interpolation) {
  const double d = std::abs(offset);
  if (interpolation == Interpolation::nearest) return offset > -0.5 && offset <= 0.5 ? 1 : 0;
  if (interpolation == Interpolation::linear) return std::max(0.0, 1 - d);
  return d <= 1 ? (1.5 * d - 2.5) * d * d + 1 : d < 2 ? ((2.5 - 0.5 * d) * d - 4) * d + 2 : 0;
}

Expected sample(const ConstView& images, Index item, double x, double y,
                const RemapOptions& options) {
  const auto left = static_cast<Index>(std::floor(x));
  const auto top = static_cast<Index>(std::floor(y));
  Expected sum;
  for (Index i = top - 1; i <= top + 2; ++i) {
    for (Index j = left - 1; j <= left + 2; ++j) {
      sum.add(tap(static_cast<double>(i) - y, options.interpolation) *
              tap(static_cast<double>(j) - x, options.interpolation) *
              pixel(images, item, i, j, options.boundary, options.fill));
    }
  }
  return sum;
}

constexpr auto sampling_rules =
    std::to_array<RemapOptions>({{Interpolation::linear, Boundary::constant, 7},
                                 {Interpolation::nearest, Boundary::wrap, 0},
                                 {Interpolation::linear, Boundary::nearest, 0},
                                 {Interpolation::cubic, Boundary::reflect, 0},
                                 {Interpolation::cubic, Boundary::mirror, 0}});

TEST(Operations, RemapSamplesInsideAndFarOutside) {
  const Array images = random_array<double>({2, 61, 73});
  const Array points = random_array<double>({15, 35, 2});
  for (const RemapOptions& rule : sampling_rules) {
    expect_everywhere(remap(images, points, rule, test_context()), {2, 15, 35}, DType::float64,
                      [&](const Dims& i) {
                        Expected expected = sample(images, i[0], at(points, {i[1], i[2], 0}),
                                                   at(points, {i[1], i[2], 1}), rule);
                        expected.slack = 1e-11;
                        return expected;
                      });
  }
}

TEST(Operations, WarpAffineSamplesAlongTheMatrix) {
  const Array images = random_array<float>({2, 21, 45});
  const Array matrices = two_matrices();
  for (const RemapOptions& rule : sampling_rules) {
    const WarpOptions options{Size(19, 50), true, rule.interpolation, rule.boundary, rule.fill};
    expect_everywhere(
        warp_affine(images, matrices, options, test_context()), {2, 19, 50}, DType::float32,
        [&](const Dims& i) {
          Expected expected = sample(images, i[0], mapped(matrices, i[0], i[1], i[2], 0),
                                     mapped(matrices, i[0], i[1], i[2], 1), rule);
          expected.slack = 1e-4 * 200;  // The positions' bound, at the steepest slope.
          return expected;
        });
  }
}

TEST(Operations, WarpAffineByWholePixelsIsExact) {
  const Array images = random_array<float>({1, 21, 45});
  const Array matrix = array_of<double>({2, 3}, {1, 0, 3, 0, 1, -2});
  expect_everywhere(
      warp_affine(images, matrix, {}, test_context()), {1, 21, 45}, DType::float32,
      [&](const Dims& i) {
        return Expected{.value = pixel(images, 0, i[1] + 2, i[2] - 3, Boundary::constant, 0)};
      });
}

}  // namespace
}  // namespace tilewise
