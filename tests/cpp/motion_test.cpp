// What only C++ can ask of the operations that measure motion. The Python suite checks their
// accuracy; these also run under the sanitizers.
#include <array>
#include <cstdint>

#include "checks.hpp"
#include "reference.hpp"

namespace tilewise {
namespace {

// Two views of one scene, in which the image is the reference moved by (2, -1).
struct Pair {
  Array scene = random_array<double>({100, 110});
  ConstView image = scene;
  ConstView reference = scene;

  Pair() {
    image.shape = reference.shape = {90, 96};
    image.data = scene.values<double>().data() + 110;
    reference.data = scene.values<double>().data() + 2;
  }
};

Array column_major(const Dims& shape, DType dtype, Device device) {
  const Array memory(shape, dtype, device);
  View view = memory;
  for (int axis = 0; axis < shape.size(); ++axis) {
    view.strides[axis] = axis == 0 ? 1 : view.strides[axis - 1] * shape[axis - 1];
  }
  return Array(view, memory.owner());
}

TEST(Motion, ResultsFollowTheAllocatorsStridesAndTheContextsType) {
  const Pair pair;
  Context context = test_context();
  context.dtype = DType::float32;
  context.allocate_result = column_major;
  const auto near = [](double value) { return Expected{.value = value, .slack = 1e-3}; };
  const auto shift = [](std::int64_t axis) { return axis == 0 ? 2.0 : -1.0; };

  const Field field = track(pair.image, pair.reference, {.window = {21, 40}, .search = 2}, context);
  expect_everywhere(field.centres, {7, 3, 2}, DType::float32, [&](const Dims& i) {
    return near(i[2] == 0 ? 22.5 + 20 * i[1] : 13.0 + 10 * i[0]);
  });
  expect_everywhere(field.shift, {7, 3, 2}, DType::float32,
                    [&](const Dims& i) { return near(shift(i[2])); });
  expect_everywhere(field.score, {7, 3}, DType::float32, [&](const Dims&) { return near(1); });
  expect_everywhere(field.status, {7, 3}, DType::uint8, [&](const Dims&) { return near(0); });
  expect_everywhere(field.gradient, {7, 3, 2, 2}, DType::float32,
                    [&](const Dims&) { return near(0); });
  expect_everywhere(points(field.shift, field.status, field.lattice, {9, 96}, context), {9, 96, 2},
                    DType::float32,
                    [&](const Dims& i) { return near(i[i[2] == 0 ? 1 : 0] + shift(i[2])); });
  expect_everywhere(align(pair.image, pair.reference, Model::rigid, context), {2, 3},
                    DType::float32, [&](const Dims& i) {
                      return Expected{.value = i[1] == 2 ? -shift(i[0]) : 1.0 * (i[0] == i[1]),
                                      .slack = 0.01};
                    });
}

TEST(Motion, TrackTakesAMaskAndAGuessOnAnotherLattice) {
  const Pair pair;
  const Field rough = track(pair.image, pair.reference, {.window = 50}, test_context());
  const Array mask({90, 96}, DType::uint8);
  for (int i = 0; i < 90 * 96; ++i) mask.values<std::uint8_t>()[i] = i % 96 < 50 ? 1 : 0;
  for (const Refine refine : {Refine::deform, Refine::gradient}) {
    const Field field = track(pair.image, pair.reference,
                              {.window = 20,
                               .search = 1,
                               .step = 30,
                               .refine = refine,
                               .mask = mask,
                               .guess = rough.shift,
                               .guess_lattice = rough.lattice},
                              test_context());
    expect_everywhere(field.status, {3, 3}, DType::uint8, [](const Dims& i) {
      return Expected{.value = static_cast<double>(i[1] < 2 ? Status::ok : Status::undefined)};
    });
  }
}

TEST(Motion, ManyPointsFillAStridedResultInBands) {
  constexpr std::int64_t side = 731;
  const std::array<double, 12> shifts{0, 0, 3, 0, 0, 1, 3, 1, 0, 2, 3, 2};
  Context context = test_context();
  context.allocate_result = column_major;
  const Lattice lattice{0, 0, {(side - 1) / 2, side - 1}};
  expect_everywhere(points(view(shifts.data(), {3, 2, 2}), lattice, side, context), {side, side, 2},
                    DType::float64, [&](const Dims& i) {
                      const double stretch = 1 + (i[2] == 0 ? 3.0 : 2.0) / (side - 1);
                      return Expected{.value = stretch * i[1 - i[2]], .slack = 1e-9};
                    });
}

TEST(Motion, SeveralResultsHaveNoOut) {
  const Pair pair;
  EXPECT_THAT([&] { locate(pair.scene, pair.image, {}, {.out = Array({2}, DType::float64)}); },
              throws(Error::Kind::value, "locate: out", "allocate_result"));
}

}  // namespace
}  // namespace tilewise
