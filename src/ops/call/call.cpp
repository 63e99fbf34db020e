#include "ops/call/call.hpp"

#include <algorithm>
#include <cstring>
#include <span>

#include "core/cutting.hpp"
#include "ops/call/layout.hpp"
#include "ops/call/overlap.hpp"
#include "ops/call/placement.hpp"

namespace tilewise::ops {
namespace {

void check_out(const View& out, const Dims& shape, DType dtype, Inputs inputs) {
  check_view("out", out);
  const Input& first = *inputs.begin();
  if (out.shape != shape) {
    fail_value("out has shape {}; the result has shape {}", describe(out.shape), describe(shape));
  }
  if (out.dtype != dtype) {
    fail(Error::Kind::type, "out is {} and the result is {}; pass an out of {}, or set dtype",
         name(out.dtype), name(dtype), name(dtype));
  }
  if (out.device != first.view->device) {
    fail_value("out is on {} and {} is on {}; they must be on one device", name(out.device),
               first.name, name(first.view->device));
  }
  if (overlaps_itself(out)) {
    fail_value("out overlaps itself, with shape {} and strides {}; pass an ordinary array",
               describe(out.shape), describe(out.strides));
  }
  for (const Input& input : inputs) {
    if (overlap(out, *input.view)) {
      fail_value("out overlaps {}; pass an out with memory of its own", input.name);
    }
  }
}

}  // namespace

Call::Call(Inputs inputs, const Output& output, const Context& context,
           std::string_view batch_advice)
    : allows_bands_(output.allows_bands) {
  Dims shape = broadcast_batches(inputs, batch_advice);
  arrays_ = broadcast(inputs, shape);

  Result& item = arrays_.result;
  item.dtype = output.computed_in_float64 ? DType::float64 : output.dtype;
  if (!output.shape.empty()) {
    item.rows = output.shape[0];
    item.cols = output.shape[1];
    item.channels = output.shape.size() > 2 ? output.shape[2] : 1;
    check_size("the result", {item.rows, item.cols}, 0);
  }
  for (const std::int64_t extent : output.shape) shape.push_back(extent);

  queue_ = working_queue(inputs, context);

  const Device home = inputs.begin()->view->device;
  if (context.out) {
    check_out(*context.out, shape, output.dtype, inputs);
    result_ = Array(*context.out);
  } else {
    result_ = allocate_result(shape, output.dtype, home, context);
  }
}

void Call::substitute(int index, const Input& input) {
  arrays_.inputs[index] = broadcast(input, arrays_.batch.rank);
}

Array Call::zeros() const {
  return solve([](const Arrays& arrays, const Worker& worker) {
    const Result& result = arrays.result;
    const auto bytes = static_cast<std::size_t>(result_bytes(arrays.batch, result));
    if (worker.queue != nullptr) {
      cuda::set_to_zero(result.data, bytes, *worker.queue);
    } else {
      std::memset(result.data, 0, bytes);
    }
  });
}

Array Call::scratch(const Dims& shape, DType dtype, Device device) const {
  if (!device.is_cuda()) return {shape, dtype};
  std::shared_ptr<void> memory = cuda::allocate_scratch(dense_bytes(shape, dtype, device), *queue_);
  const View view{memory.get(), dtype, device, shape, dense_strides(shape)};
  return Array(view, std::move(memory));
}

Array Call::solve(const Solver& solver) const {
  if (is_empty()) return result_;
  // With an empty input there is nothing to send, and the host writes the zeros.
  const bool has_terms = std::ranges::all_of(
      std::span(arrays_.inputs).first(arrays_.input_count),
      [](const Operand& input) { return input.planes > 0 && input.pixels() > 0; });
  if (queue_ && !result_.device().is_cuda() && has_terms) {
    const Solver staged = [&](const Arrays& arrays, const Worker& /*host*/) {
      cuda::run_staged(arrays, *queue_, [&solver](const Arrays& chunk, const cuda::Queue& queue) {
        solver(chunk, {&queue});
      });
    };
    // Items stay whole, since each band would send its item again.
    Pieces(staged, Worker{}, /*allows_bands=*/false).solve(arrays_, result_.view());
  } else {
    const Worker home{result_.device().is_cuda() ? &*queue_ : nullptr};
    home.run_together([&](const Worker& worker) {
      Pieces(solver, worker, allows_bands_).solve(arrays_, result_.view());
    });
  }
  return result_;
}

}  // namespace tilewise::ops
