// The typed derivatives. The Python suite checks every element; these also run under the
// sanitizers.
#include "tilewise/adjoint.hpp"

#include <numeric>

#include "checks.hpp"
#include "reference.hpp"

namespace tilewise {
namespace {

double inner(const Array& a, const Array& b) {
  const auto first = a.values<double>();
  return std::inner_product(first.begin(), first.end(), b.values<double>().begin(), 0.0);
}

// ⟨Ax, y⟩ = ⟨x, Aᵀy⟩, where `moved` is Ax.
void expect_adjoint(const Array& x, const Array& moved,
                    const std::function<Array(const Array&)>& adjoint) {
  const Array y = random_array<double>(moved.shape());
  const Array back = adjoint(y);
  ASSERT_EQ(back.shape(), x.shape());
  EXPECT_NEAR(inner(moved, y), inner(x, back),
              1e-12 * std::sqrt(inner(moved, moved) * inner(y, y)));
}

class Adjoints : public testing::TestWithParam<Boundary> {
 protected:
  Array images = random_array<double>({3, 1, 19, 21});
  Array masks = random_array<double>({2, 4, 5});
};

INSTANTIATE_TEST_SUITE_P(, Adjoints,
                         testing::Values(Boundary::constant, Boundary::nearest, Boundary::reflect,
                                         Boundary::mirror, Boundary::wrap));

TEST_P(Adjoints, OfFilters) {
  for (const Mode mode : {Mode::full, Mode::same, Mode::valid, Mode::conv2_same}) {
    const FilterOptions options{mode, GetParam()};
    const Array result = convolve(images, masks, options);
    expect_adjoint(images, result, [&](const Array& y) {
      return adjoint::convolve_images(y, images.shape(), masks, options);
    });
    expect_adjoint(masks, result, [&](const Array& y) {
      return adjoint::convolve_masks(y, images, masks.shape(), options);
    });
    const Size size = mode == Mode::valid ? Size(3, 4) : Size(50, 4);
    expect_adjoint(images, box_mean(images, size, {mode, GetParam()}), [&](const Array& y) {
      return adjoint::box_mean_images(y, images.shape(), size, {mode, GetParam()});
    });
  }
  const GaussianOptions options{{1, 0}, GetParam()};
  expect_adjoint(images, gaussian(images, 2, options), [&](const Array& y) {
    return adjoint::gaussian_images(y, images.shape(), 2, options);
  });
}

TEST_P(Adjoints, OfSampling) {
  const Array points = random_array<double>({2, 30, 31, 2});
  const Array matrix = array_of<double>({2, 3}, {0.9, 0.3, -2.1, -0.2, 1.1, 3.3});
  const Array change = random_array<double>({2, 3});
  using enum Interpolation;
  for (const Interpolation interpolation : {linear, cubic, spline}) {
    const RemapOptions options{interpolation, GetParam(), 0, /*one_based=*/true};
    expect_adjoint(images, remap(images, points, options), [&](const Array& y) {
      return adjoint::remap_images(y, images.shape(), points, options);
    });
    expect_adjoint(
        points, tangent::remap_points(images, points, points, options),
        [&](const Array& y) { return adjoint::remap_points(y, images, points, options); });
    const WarpOptions warp{.interpolation = interpolation, .boundary = GetParam()};
    expect_adjoint(
        change, tangent::warp_affine_matrices(images, matrix, change, warp),
        [&](const Array& y) { return adjoint::warp_affine_matrices(y, images, matrix, warp); });
  }
}

TEST(Adjoint, OfMatch) {
  const Array regions = random_array<double>({3, 19, 21});
  const Array templates = random_array<double>({4, 5});
  const Array small = gaussian(templates, 1);
  const Array large = gaussian(regions, 1);
  for (const Metric metric : {Metric::product, Metric::ssd, Metric::sad, Metric::zncc}) {
    expect_adjoint(
        large, tangent::match_regions(regions, templates, large, metric),
        [&](const Array& y) { return adjoint::match_regions(y, regions, templates, metric); });
    expect_adjoint(
        small, tangent::match_templates(regions, templates, small, metric),
        [&](const Array& y) { return adjoint::match_templates(y, regions, templates, metric); });
  }
}

TEST(Adjoint, NeedsAGradientOfTheResultsShape) {
  const Array images = random_array<float>({6, 6});
  EXPECT_THAT([&] { adjoint::box_sum_images(images, images.shape(), 3); },
              throws(Error::Kind::value, "box_sum_images_adjoint: gradient", "(6, 6)", "(4, 4)"));
}

}  // namespace
}  // namespace tilewise
