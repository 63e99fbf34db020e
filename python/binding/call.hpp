#pragma once

#include <nanobind/nanobind.h>

#include <array>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "arguments.hpp"
#include "arrays.hpp"
#include "tilewise/tilewise.hpp"

namespace tilewise::python {

// Of channel_axis, dtype, out and device, those that the operation takes.
std::span<const std::string_view> keywords_of(const Signature& signature);

// Python runs signal handlers on this thread alone.
inline unsigned long main_thread = 0;

// One call from Python. It keeps the arguments' memory alive, and makes the Context: the first
// input decides which kind of array comes back.
class Call {
 public:
  // `given` has the inputs, the options, and the keywords.
  Call(std::string_view operation, nb::tuple given);

  // Gives the one result, or a tuple of them all and then of their lattice.
  nb::object run();

  // Takes (shape, dtype) for each input, and gives a list of the same for the results.
  nb::list shapes();

 private:
  [[nodiscard]] Argument at(std::size_t place, std::string_view name) const {
    return {signature_.name, name, given_[place]};
  }
  // None if the operation lacks it.
  [[nodiscard]] Argument keyword(std::string_view name) const;
  // An Ellipsis stands for none given, and refuses images whose colours may come last.
  [[nodiscard]] std::optional<int> channel_axis(const Dims& images) const;
  template <class ReadInput>
  Arguments arguments(const ReadInput& read_input) const;

  const View& add(const Argument& array, Access access);
  [[nodiscard]] std::optional<DType> requested_dtype() const;
  [[nodiscard]] Device requested_device(const Operand* on_gpu) const;
  Context make_context();
  void* join_streams(const Operand& leader);
  Array allocate_scratch(const Dims& shape, DType dtype);
  void free_released_scratch(void* stream);
  static void wait_for(int gpu, void* stream);

  const Signature& signature_;
  nb::tuple given_;
  Argument dtype_ = keyword("dtype");
  Argument out_ = keyword("out");
  Argument device_ = keyword("device");
  std::array<Operand, Arguments::max_inputs + 1> operands_;  // With `out`.
  int operand_count_ = 0;
  int awaited_gpu_ = -1;  // Set when some array's framework does not follow the call's stream.
  std::vector<Array> held_scratch_;  // Until that stream has been waited for.
};

}  // namespace tilewise::python
