// What the MEX file calls, against plain loops that count from 1. These need no interpreter, and
// run on the CPU and also on the GPU if there is one.
#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

#include "cpp/reference.hpp"
#include "functions.hpp"
#include "layout.hpp"

namespace tilewise {
namespace {

using Index = std::int64_t;

Array in_columns(const Array& memory) {
  return Array(matlab::column_major(memory.view().data, memory.dtype(), memory.shape()),
               memory.owner());
}

template <class T>
Array random_pages(const Dims& size) {
  return in_columns(random_array<T>(size));
}

// pages(y, x, page), or 0 outside the image.
double get(const Array& pages, Index y, Index x, Index page = 1) {
  const Index rows = pages.shape()[0];
  const Index cols = pages.shape()[1];
  if (y < 1 || y > rows || x < 1 || x > cols) return 0;
  return value_at(pages, y - 1 + rows * (x - 1 + cols * (page - 1)));
}

Expected interp2(const Array& pages, double x, double y, Index page) {
  Expected sum{.slack = 1e-11};
  for (const double row : {std::floor(y), std::floor(y) + 1}) {
    for (const double col : {std::floor(x), std::floor(x) + 1}) {
      sum.add((1 - std::abs(y - row)) * (1 - std::abs(x - col)) * get(pages, row, col, page));
    }
  }
  return sum;
}

// `formula(y, x, third, fourth)` gives each element.
template <class Formula>
void expect_pages(const Array& result, const Dims& size, DType dtype, const Formula& formula) {
  expect_everywhere(result, size, dtype, [&](const Dims& at) {
    return formula(at[0] + 1, at[1] + 1, at[2] + 1, at[3] + 1);
  });
}

class ColumnMajor : public testing::TestWithParam<std::string> {
 protected:
  const Context context{.device = parse_device("test", GetParam()),
                        .allocate_result = [](const Dims& size, DType dtype, Device) {
                          return in_columns(Array(size, dtype));
                        }};
  const Array images = random_pages<double>({5, 7, 40});
  const Array matrix = in_columns(array_of<double>({2, 3}, {0.9, 0.2, -0.3, 1.1, 1.2, -0.4}));

  [[nodiscard]] Array call(std::string_view name, const decltype(Arguments::inputs)& inputs,
                           const decltype(Arguments::options)& options = {}) const {
    return matlab::run(*find_signature(name), {inputs, options}, context)[0];
  }

  [[nodiscard]] double moved(Index coordinate, double x, double y) const {
    return get(matrix, coordinate, 1) * x + get(matrix, coordinate, 2) * y +
           get(matrix, coordinate, 3);
  }
};

TEST_P(ColumnMajor, SameStartsAtHalfOfAnEvenMask) {
  const Array bank = random_pages<double>({2, 4, 1, 3});
  expect_pages(call("convolve", {images, bank}, {"same"}), {5, 7, 40, 3}, DType::float64,
               [&](Index y, Index x, Index page, Index mask) {
                 Expected sum;
                 for (Index i = 1; i <= 2; ++i) {
                   for (Index j = 1; j <= 4; ++j) {
                     sum.add(get(bank, i, j, mask) * get(images, y + 2 - i, x + 3 - j, page));
                   }
                 }
                 return sum;
               });
}

TEST_P(ColumnMajor, CorrelateKeepsSingleAndGivesAnEmptyValid) {
  const Array frame = random_pages<float>({150, 70});
  const Array mask = random_pages<float>({6, 3});
  expect_pages(call("correlate", {frame, mask}, {"valid"}), {145, 68}, DType::float32,
               [&](Index y, Index x, Index, Index) {
                 Expected sum;
                 for (Index i = 1; i <= 6; ++i) {
                   for (Index j = 1; j <= 3; ++j) {
                     sum.add(get(mask, i, j) * get(frame, y + i - 1, x + j - 1));
                   }
                 }
                 return sum;
               });
  EXPECT_EQ(call("correlate", {images, mask}, {"valid"}).shape(), Dims({0, 5, 40}));
}

TEST_P(ColumnMajor, BoxesOfIntegersGiveDouble) {
  const Array counts = random_pages<std::uint8_t>({5, 7, 40});
  for (const bool mean : {false, true}) {
    expect_pages(call(mean ? "box_mean" : "box_sum", {counts}, {Size(4, 2), "same"}), {5, 7, 40},
                 DType::float64, [&](Index y, Index x, Index page, Index) {
                   Expected sum;
                   for (Index i = -1; i <= 2; ++i) {
                     for (Index j = 0; j <= 1; ++j) {
                       sum.add(get(counts, y + i, x + j, page) / (mean ? 8 : 1));
                     }
                   }
                   return sum;
                 });
  }
}

TEST_P(ColumnMajor, WeightsAreARowOrAColumn) {
  for (const Dims& size : {Dims{1, 40}, Dims{40, 1}}) {
    const Array weights = random_pages<double>(size);
    expect_pages(call("weighted_sum", {images, weights}), {5, 7}, DType::float64,
                 [&](Index y, Index x, Index, Index) {
                   Expected sum;
                   for (Index k = 1; k <= 40; ++k) {
                     sum.add(value_at(weights, k - 1) * get(images, y, x, k));
                   }
                   return sum;
                 });
  }
}

TEST_P(ColumnMajor, DotAndMatchKeepThePagesInPlace) {
  const auto products = [&](const Array& pattern) {
    return [&](Index y, Index x, Index page, Index) {
      Expected sum;
      for (Index i = 1; i <= pattern.shape()[0]; ++i) {
        for (Index j = 1; j <= pattern.shape()[1]; ++j) {
          sum.add(get(pattern, i, j) * get(images, y + i - 1, x + j - 1, page));
        }
      }
      return sum;
    };
  };
  const Array whole = random_pages<double>({5, 7});
  const Array part = random_pages<double>({3, 4});
  expect_pages(call("dot", {images, whole}), {1, 1, 40}, DType::float64, products(whole));
  expect_pages(call("match", {images, part}, {"product"}), {3, 4, 40}, DType::float64,
               products(part));
}

TEST_P(ColumnMajor, PointsAreXThenYFromOne) {
  const Array grid = call("affine_grid", {matrix}, {Size(4, 6)});
  expect_pages(grid, {4, 6, 2}, DType::float64, [&](Index y, Index x, Index coordinate, Index) {
    return Expected{.value = moved(coordinate, x, y), .slack = 1e-14};
  });
  // A batch of small images and one large image take different kernels.
  for (const Array& source : {images, random_pages<double>({150, 140, 1})}) {
    const Dims size{4, 6, source.shape()[2]};
    const auto sampled = [&](Index y, Index x, Index page, Index) {
      return interp2(source, moved(1, x, y), moved(2, x, y), page);
    };
    expect_pages(call("remap", {source, grid}), size, DType::float64, sampled);
    expect_pages(call("warp_affine", {source, matrix}, {Size(4, 6), true}), size, DType::float64,
                 sampled);
  }
}

// A smooth texture, whose pixel (x, y) is the scene at (x - dx, y - dy).
Array scene(const Dims& size, double dx, double dy) {
  const Array image(size, DType::float64);
  double* pixel = image.values<double>().data();
  for (Index x = 1; x <= size[1]; ++x) {
    for (Index y = 1; y <= size[0]; ++y, ++pixel) {
      *pixel = 0;
      for (int k = 1; k <= 40; ++k) {
        const double along = std::cos(2.4 * k) * (x - dx) + std::sin(2.4 * k) * (y - dy);
        *pixel += std::sin(0.02 * k * along + k * k);
      }
    }
  }
  return in_columns(image);
}

TEST_P(ColumnMajor, MotionIsXThenY) {
  const Array reference = scene({60, 80}, 0, 0);
  const Array image = scene({60, 80}, 1.3, -0.4);
  const auto shift = [](Index coordinate) { return coordinate == 1 ? 1.3 : -0.4; };

  const Array found = call("locate", {image, scene({54, 72}, -4, -3)});
  expect_pages(found, {2, 1}, DType::float64, [&](Index coordinate, Index, Index, Index) {
    return Expected{.value = shift(coordinate), .slack = 0.01};
  });

  const std::vector<Array> field =
      matlab::run(*find_signature("track"), {{image, reference}, {Size(16, 24), Size(2)}}, context);
  const Lattice lattice = matlab::lattice_to_library("points", field[0], field[1], {16, 24});
  expect_pages(field[0], {5, 5, 2}, DType::float64, [](Index i, Index j, Index coordinate, Index) {
    return Expected{.value = coordinate == 1 ? 3.5 + 12 * j : 3.5 + 8 * i};
  });
  expect_pages(call("points", {field[1]}, {lattice, Size(60, 80)}), {60, 80, 2}, DType::float64,
               [&](Index y, Index x, Index coordinate, Index) {
                 return Expected{.value = (coordinate == 1 ? x : y) + shift(coordinate),
                                 .slack = 0.02};
               });

  expect_pages(
      call("align", {image, reference}, {"translation"}), {2, 3}, DType::float64,
      [&](Index row, Index col, Index, Index) {
        return Expected{.value = col == 3 ? -shift(row) : row == col ? 1 : 0, .slack = 0.01};
      });
}

std::vector<std::string> devices() {
  if (info().gpus.empty()) return {"cpu"};
  return {"cpu", "cuda"};
}

INSTANTIATE_TEST_SUITE_P(, ColumnMajor, testing::ValuesIn(devices()),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace tilewise
