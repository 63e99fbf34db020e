#pragma once

#include <nanobind/nanobind.h>

#include <array>
#include <vector>

#include "arguments.hpp"
#include "arrays.hpp"
#include "gil.hpp"
#include "tilewise/tilewise.hpp"

namespace tilewise::python {

// The keywords that operations share. One that an operation lacks stays None.
struct Keywords {
  nb::handle dtype = nb::none();
  nb::handle out = nb::none();
  nb::handle device = nb::none();
};

// One call from Python. It keeps the arguments' memory alive, and makes the Context: the first
// array that it reads decides which kind of array comes back.
class Call {
 public:
  Call(const char* operation, const Keywords& keywords)
      : operation_(operation), keywords_(keywords) {}

  [[nodiscard]] Argument option(const char* name, nb::handle value) const {
    return {.operation = operation_, .name = name, .value = value};
  }

  ConstView read(const char* name, nb::handle value) { return add(name, value, Access::read); }

  // Returns `operation(context)`, which runs without the GIL.
  template <class Operation>
  auto run(const Operation& operation) {
    const Context context = make_context();
    auto result = [&] {
      const WithoutGil released;
      return operation(context);
    }();
    if (awaited_gpu_ >= 0) wait_for(awaited_gpu_, context.stream);
    return result;
  }

  // The same for an operation with one result, which it turns into the object to return.
  template <class Operation>
  nb::object array_from(const Operation& operation) {
    const Array result = run(operation);
    return keywords_.out.is_none() ? to_python(result) : nb::borrow(keywords_.out);
  }

 private:
  static constexpr int max_operands = 3;  // Two inputs and `out`.

  const View& add(const char* name, nb::handle value, Access access);
  [[nodiscard]] DType requested_dtype() const;
  [[nodiscard]] Device requested_device(const Operand* on_gpu) const;
  Context make_context();
  void* join_streams(const Operand& leader);
  Array allocate_scratch(const Dims& shape, DType dtype);
  void free_released_scratch(void* stream);
  static void wait_for(int gpu, void* stream);

  const char* operation_;
  Keywords keywords_;
  std::array<Operand, max_operands> operands_;
  int operand_count_ = 0;
  int awaited_gpu_ = -1;  // Set when some array's framework does not follow the call's stream.
  std::vector<Array> held_scratch_;  // Until that stream has been waited for.
};

}  // namespace tilewise::python
