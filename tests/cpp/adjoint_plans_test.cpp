// The derivatives' plans against the cards' limits, and their scratch against their operands.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "emulator/cards.hpp"
#include "recorded_plans.hpp"
#include "tilewise/adjoint.hpp"

namespace tilewise::cuda {
namespace {

// Transforms take this much however small their problem is.
constexpr std::int64_t least_scratch = 20 << 20;

class RandomBackwardPass {
 public:
  explicit RandomBackwardPass(int seed) : random_(seed) {}

  // A call of an operation's record, whose inputs share batch axes in any way.
  void draw(const Signature& operation) {
    const DType dtype = pick(3) == 0 ? DType::float64 : DType::float32;
    const Size image(up_to(2000), up_to(2000));
    const Size window(up_to(std::min<std::int64_t>(image.rows, 300)),
                      up_to(std::min<std::int64_t>(image.cols, 300)));
    const std::int64_t planes = up_to(20);
    const std::int64_t most_items = 50'000'000 / (image.rows * image.cols) + 1;
    const std::int64_t outer = up_to(most_items);
    const std::int64_t inner = up_to(most_items / outer);
    for (std::size_t i = 0; i < operation.inputs.size(); ++i) {
      Dims shape{pick(3) == 0 ? 1 : outer, pick(3) == 0 ? 1 : inner};
      const Role role = operation.inputs[i].role;
      const Size size = i == 0 || operation.name == "dot" ? image : window;
      if (role == Role::stack || role == Role::weights) shape.push_back(planes);
      if (role != Role::weights) shape.push_back(role == Role::matrices ? 3 : size.rows);
      if (role != Role::weights) shape.push_back(role == Role::matrices ? 3 : size.cols);
      if (role == Role::points) shape.push_back(2);
      arguments_.inputs.at(i) = imaginary(shape, dtype);
    }
    for (std::size_t i = 0; i < operation.options.size(); ++i) {
      const Signature::Option& option = operation.options[i];
      Value& value = arguments_.options.at(i);
      if (!option.words.empty()) value = std::string(option.words[pick(option.words.size())]);
      if (option.name == "size" || option.name == "shape") value = window;
      if (option.name == "sigma") value = PerAxis(static_cast<double>(window.rows) / 8);
    }
    result_ = operation.shapes(arguments_).arrays.at(0);
  }

  [[nodiscard]] Array adjoint(const Signature& record, std::size_t by, bool is_linear) const {
    Arguments given = arguments_;
    std::shift_right(given.inputs.begin(), given.inputs.end(), 1);
    given.inputs[0] = imaginary(result_.shape(), result_.dtype());
    if (is_linear) {
      Dims outline{0};
      for (const std::int64_t side : arguments_.inputs.at(by)->shape) outline.push_back(side);
      given.inputs.at(by + 1) = imaginary(outline);
    }
    return record.run(given, {}).arrays.at(0);
  }

  // The gradient, the inputs, and the gradient by one of them.
  [[nodiscard]] std::int64_t operand_bytes(std::size_t by) const {
    std::int64_t elements = result_.shape().product() + arguments_.inputs.at(by)->shape.product();
    for (const auto& input : arguments_.inputs) elements += input ? input->shape.product() : 0;
    return elements * size_of(result_.dtype());
  }

  [[nodiscard]] bool matches_by_product() const {
    const auto* word = std::get_if<std::string>(arguments_.options.data());
    return word != nullptr && *word == "product";
  }

  [[nodiscard]] std::string text() const {
    std::string text;
    for (const auto& input : arguments_.inputs) {
      if (input)
        text += testing::PrintToString(std::vector(input->shape.begin(), input->shape.end()));
    }
    for (const Value& value : arguments_.options) {
      if (const auto* word = std::get_if<std::string>(&value)) text += " " + *word;
    }
    return text;
  }

 private:
  std::size_t pick(std::size_t count) { return random_() % count; }

  // Evenly on a logarithmic scale.
  std::int64_t up_to(std::int64_t most) {
    const double share = std::uniform_real_distribution<double>()(random_);
    return std::llround(std::pow(static_cast<double>(most), share));
  }

  std::mt19937 random_;
  Arguments arguments_;
  Array result_;
};

TEST(Adjoints, KeepToTheCardsLimitsAndToTwiceTheirOperands) {
  int seed = 0;
  for (const Signature& operation : signatures()) {
    for (std::size_t by = 0; by < operation.inputs.size(); ++by) {
      const auto name = std::string(operation.name) + "_" + std::string(operation.inputs[by].name);
      const Signature* record = find_operation_or_derivative(name + "_adjoint");
      for (int draw = 0; record != nullptr && draw < 200; ++draw) {
        const Limits& card = emulator::cards[++seed % std::size(emulator::cards)];
        RandomBackwardPass pass(seed);
        pass.draw(operation);
        const bool is_linear =
            find_operation_or_derivative(name + "_tangent") == nullptr || pass.matches_by_product();
        const Recording found =
            cuda::record(card, [&] { return pass.adjoint(*record, by, is_linear); });
        EXPECT_LE(found.scratch_bytes, std::max(2 * pass.operand_bytes(by), least_scratch))
            << name << pass.text();
        EXPECT_TRUE(std::ranges::all_of(found.plans,
                                        [&](const Plan& plan) {
                                          return plan.blocks > 0 &&
                                                 plan.shared_bytes <= card.shared_per_block;
                                        }))
            << name << pass.text();
      }
    }
  }
}

}  // namespace
}  // namespace tilewise::cuda
