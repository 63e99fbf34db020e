#include "ops/call.hpp"

#include <algorithm>
#include <cstring>
#include <span>

#include "ops/layout.hpp"
#include "ops/placement.hpp"

namespace tilewise::ops {
namespace {

// A strided result is computed in dense pieces of about this size, which bounds its scratch.
constexpr std::int64_t buffer_bytes = 8 << 20;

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
           std::string_view batch_advice) {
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
    const auto bytes =
        static_cast<std::size_t>(arrays.batch.count() * result.item_size() * size_of(result.dtype));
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
  if (!is_empty()) solve_in_pieces(arrays_, result_.view(), solver);
  return result_;
}

void Call::solve_dense(const Arrays& arrays, const Solver& solver) const {
  // With an empty input there is nothing to send, and the host writes the zeros.
  const bool has_terms = std::ranges::all_of(
      std::span(arrays.inputs).first(arrays.input_count),
      [](const Operand& input) { return input.planes > 0 && input.pixels() > 0; });
  if (result_.device().is_cuda()) {
    solver(arrays, {&*queue_});
  } else if (queue_ && has_terms) {
    cuda::run_staged(arrays, *queue_, [&solver](const Arrays& chunk, const cuda::Queue& queue) {
      solver(chunk, {&queue});
    });
  } else {
    solver(arrays, Worker{});
  }
}

void Call::solve_piece(const Arrays& arrays, const View& to, const Solver& solver) const {
  Arrays piece = merged(arrays);
  const DType dtype = piece.result.dtype;
  if (is_dense(to) && to.dtype == dtype) {
    piece.result.data = to.data;
    return solve_dense(piece, solver);
  }
  const Array buffer = scratch(to.shape, dtype, to.device);
  piece.result.data = buffer.view().data;
  solve_dense(piece, solver);
  if (to.device.is_cuda()) {
    cuda::scatter(piece.result.data, dtype, to, *queue_);
  } else {
    scatter(piece.result.data, dtype, to);
  }
}

void Call::solve_in_pieces(const Arrays& arrays, const View& to, const Solver& solver) const {
  const Result& item = arrays.result;
  const bool needs_buffer = !is_dense(to) || to.dtype != item.dtype;
  const std::int64_t most_outputs =
      needs_buffer ? buffer_bytes / size_of(item.dtype) : cuda::max_outputs;
  const std::int64_t most_items =
      std::clamp<std::int64_t>(most_outputs / item.item_size(), 1, cuda::max_items);
  const std::int64_t items = arrays.batch.count();
  if (items <= most_items) return solve_piece(arrays, to, solver);

  int axis = 0;
  while (arrays.batch.extents[axis] == 1) ++axis;
  const std::int64_t extent = arrays.batch.extents[axis];
  const std::int64_t step = std::max<std::int64_t>(most_items / (items / extent), 1);
  for (std::int64_t start = 0; start < extent; start += step) {
    Arrays piece = arrays;
    View part = to;
    part.shape[axis] = piece.batch.extents[axis] = std::min(step, extent - start);
    part.data = static_cast<std::byte*>(to.data) + start * to.strides[axis] * size_of(to.dtype);
    for (Operand& input : std::span(piece.inputs.data(), piece.input_count)) {
      input.data = static_cast<const std::byte*>(input.data) +
                   start * input.batch_strides[axis] * size_of(input.dtype);
    }
    solve_in_pieces(piece, part, solver);
  }
}

}  // namespace tilewise::ops
