// Bad arguments that only a C++ caller can pass, and the form of the messages.
#include <exception>
#include <stdexcept>
#include <thread>
#include <vector>

#include "checks.hpp"
#include "reference.hpp"

namespace tilewise {
namespace {

using Kind = Error::Kind;

class Errors : public testing::Test {
 protected:
  Array images = random_array<float>({100, 6, 6});
  Array mask = random_array<float>({3, 3});
};

TEST_F(Errors, NameTheOperationTheArgumentsAndAWayOut) {
  EXPECT_THAT([&] { convolve(images, random_array<float>({4, 3, 3})); },
              throws(Kind::value, "convolve: ", "images (100,)", "masks (4,)", "bank"));
  EXPECT_THAT([&] { match(mask, images); }, throws(Kind::value, "match: ", "templates"));
  EXPECT_THAT([&] { box_sum(images, 0); }, throws(Kind::value, "box_sum: ", "at least 1"));
  EXPECT_THAT([&] { dot(images, images, {.dtype = DType::uint32}); },
              throws(Kind::type, "dot: ", "uint32"));
  EXPECT_THAT([] { parse_mode("convolve", "Same"); }, throws(Kind::value, "Same", "valid"));
  EXPECT_THAT([] { set_num_threads(0); }, throws(Kind::value, "at least 1"));
}

TEST_F(Errors, MalformedViewsAreRefused) {
  const auto refuses = [&](const char* reason, void (*spoil)(ConstView&)) {
    ConstView spoilt = images;
    spoil(spoilt);
    EXPECT_THAT([&] { convolve(spoilt, mask); }, throws(Kind::value, "images", reason));
  };
  refuses("null", [](ConstView& view) { view.data = nullptr; });
  refuses("aligned", [](ConstView& view) { view.data = static_cast<const char*>(view.data) + 1; });
  refuses("negative", [](ConstView& view) { view.shape[0] = -1; });
  refuses("stride", [](ConstView& view) { view.strides = {6, 1}; });
  refuses("2^30", [](ConstView& view) { view.shape[1] = 1 << 30; });
}

TEST_F(Errors, ABadOutIsLeftUntouched) {
  std::vector<float> memory(100 * 8 * 8, 7);
  const auto convolve_into = [&](const View& out) {
    return [&, out] { convolve(images, mask, {.mode = Mode::same}, {.out = out}); };
  };
  EXPECT_THAT(convolve_into(view(memory.data(), {100, 8, 8})), throws(Kind::value, "(100, 6, 6)"));
  EXPECT_THAT(convolve_into({.data = memory.data(), .shape = {100, 6, 6}, .strides = {1, 6, 1}}),
              throws(Kind::value, "overlaps itself"));
  EXPECT_THAT(convolve_into(images), throws(Kind::value, "overlaps images"));
  EXPECT_THAT(memory, testing::Each(7));
}

TEST_F(Errors, AResultTooLargeForAnyMachineIsAMemoryError) {
  const Array matrices = random_array<double>({2, 3});
  EXPECT_THAT([&] { affine_grid(matrices, 1 << 29); }, throws(Kind::memory, "affine_grid: "));
  EXPECT_EQ(affine_grid(matrices, 2).shape(), Dims({2, 2, 2}));
}

TEST_F(Errors, OtherExceptionsAreNestedInAnError) {
  const Context context{.allocate_result = [](const Dims&, DType, Device) -> Array {
    throw std::length_error("too long");
  }};
  try {
    convolve(images, mask, {}, context);
    ADD_FAILURE();
  } catch (const Error& error) {
    EXPECT_EQ(error.kind(), Kind::system);
    EXPECT_STREQ(error.what(), "convolve: too long");
    EXPECT_THROW(std::rethrow_if_nested(error), std::length_error);
  }
}

TEST_F(Errors, ValuesAreGivenOnlyInTheirOwnType) {
  EXPECT_THAT([&] { static_cast<void>(images.values<double>()); }, throws(Kind::type, "float32"));
}

TEST_F(Errors, AGpuThatIsNotThereIsNeverReplacedByTheCpu) {
  EXPECT_THAT([&] { convolve(images, mask, {}, {.device = Device::cuda(99)}); },
              throws(Kind::device, "convolve: "));
}

TEST(Poll, EndsACallThatWouldTakeHoursOnTheCallersThread) {
  const float one = 1;
  const ConstView endless{.data = &one, .shape = {4, 1 << 24, 1 << 24}, .strides = {0, 0, 0}};
  int polls = 0;
  const auto poll = [&, caller = std::this_thread::get_id()] {
    EXPECT_EQ(std::this_thread::get_id(), caller);
    if (++polls == 2) throw std::runtime_error("enough");
  };
  EXPECT_THAT([&] { dot(endless, endless, {.poll = poll}); }, throws(Kind::system, "dot: enough"));
  EXPECT_EQ(polls, 2);
}

TEST(Signatures, GiveShapesWithoutMemoryAndNameWhatIsMissing) {
  const Signature& boxes = *find_signature("box_sum");
  const ConstView images{.dtype = DType::uint8, .shape = {1 << 20, 1 << 20, 1 << 20}};
  const Array sums = boxes.shapes({{images}, {Size(2, 3)}}).arrays.at(0);
  EXPECT_EQ(sums.shape(), Dims({1 << 20, (1 << 20) - 1, (1 << 20) - 2}));
  EXPECT_EQ(sums.dtype(), DType::int64);
  EXPECT_THAT([&] { return boxes.shapes({{images}}); }, throws(Kind::type, "box_sum: size"));
  EXPECT_THAT([&] { return boxes.shapes({{images}, {Size(2), 1.0}}); }, throws(Kind::type, "mode"));
  EXPECT_THAT([&] { return boxes.shapes({{}, {Size(2)}}); }, throws(Kind::type, "input 1"));
  EXPECT_EQ(find_signature("box"), nullptr);
}

}  // namespace
}  // namespace tilewise
