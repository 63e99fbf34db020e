#include "ops/call/call.hpp"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <span>
#include <utility>

#include "core/cutting.hpp"
#include "core/parallel.hpp"
#include "ops/call/layout.hpp"
#include "ops/call/overlap.hpp"

namespace tilewise::ops {
namespace {

void check_out(const View& out, const Dims& shape, DType dtype, Inputs inputs) {
  check_view("out", out);
  const Input& first = *inputs.begin();
  if (out.shape != shape) {
    fail_value("out has shape {}; the result has shape {}", describe(out.shape), describe(shape));
  }
  if (out.dtype != dtype) {
    const bool is_real = out.dtype == DType::float32 || out.dtype == DType::float64;
    fail(Error::Kind::type, "out is {} and the result is {}; pass an out of {}{}", name(out.dtype),
         name(dtype), name(dtype),
         is_real ? fmt::format(", or set dtype to {}", name(out.dtype)) : "");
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

Result item_of(const Output& output) {
  Result item{.dtype = output.real()};
  for (int axis = 0; axis < output.shape.size(); ++axis) {
    (axis == 0 ? item.rows : axis == 1 ? item.cols : item.channels) *= output.shape[axis];
  }
  check_size("the result", {item.rows, item.cols}, 0);
  return item;
}

Array allocate_result(const Dims& shape, DType dtype, Device device, const Context& context) {
  if (context.shapes_only) return Array({nullptr, dtype, device, shape, dense_strides(shape)});
  if (!context.allocate_result) return {shape, dtype, device};
  // This also refuses sizes that the allocator might not.
  const std::size_t bytes = dense_bytes(shape, dtype, device);
  Array result = context.allocate_result(shape, dtype, device);
  if (device.is_cuda() || bytes == 0) return result;
  const auto [low, high] = extremes(result);
  if (std::cmp_equal(high + 1 - low, bytes)) cpu::prepare_for_writing(low, bytes);
  return result;
}

// Moves one axis to another place, and keeps the order of the others.
Dims moved(Dims dims, int from, int to) {
  for (const int step = to > from ? 1 : -1; from != to; from += step) {
    std::swap(dims[from], dims[from + step]);
  }
  return dims;
}

Array moved(View view, int from, int to) {
  view.shape = moved(view.shape, from, to);
  view.strides = moved(view.strides, from, to);
  return Array(view);
}

// How many axes follow the colours in a result: those that did in the images and are still there.
int axes_after_colours(const Input& images, const Output& output) {
  const int after = images.view->shape.size() - 1 - images.channel_axis.value_or(0);
  const int item_axes = images.view->shape.size() - 1 - images.batch_axes;
  return std::max(std::min(after, output.shape.size()), after - item_axes + output.shape.size());
}

}  // namespace

Call::Call(Inputs inputs, std::initializer_list<Output> outputs, const Context& context,
           std::string_view purpose)
    : context_(context),
      interruptible_(context.poll),
      allows_bands_(outputs.begin()->allows_bands) {
  const Input& first = *inputs.begin();
  if (context.channel_axis && !first.channel_axis) {
    fail_value("channel_axis is set, but this operation takes none; make the colours a batch axis");
  }
  Dims batch = broadcast_batches(inputs, purpose);
  batch_axes_ = batch.size();
  if (first.colours) batch.push_back(first.colours->extent);
  if (batch.size() > max_batch_axes) {
    fail_value(
        "with the colours there are {} batch axes; at most {} work, so merge some by reshaping",
        batch.size(), max_batch_axes);
  }
  arrays_.batch.rank = batch.size();
  std::ranges::copy(batch, arrays_.batch.extents.begin());
  for (const Input& input : inputs) substitute(arrays_.input_count, input);
  arrays_.result_count = 0;
  for (const Output& output : outputs) arrays_.results.at(arrays_.result_count++) = item_of(output);
  if (context.out && outputs.size() > 1) {
    fail_value("out is set, but there are several results; use allocate_result");
  }
  if (!context.shapes_only) queue_ = working_queue(inputs, context);

  const Device device = first.view->device;
  Array* result = results_.data();
  for (const Output& output : outputs) {
    Dims shape = batch;
    for (const std::int64_t extent : output.shape) shape.push_back(extent);
    const int place = first.colours ? shape.size() - 1 - axes_after_colours(first, output) : 0;
    if (first.colours) shape = moved(shape, batch_axes_, place);
    if (context.out) check_out(*context.out, shape, output.dtype, inputs);
    *result =
        context.out ? Array(*context.out) : allocate_result(shape, output.dtype, device, context);
    if (first.colours) with_colours_moved_.push_back(moved(*result, place, batch_axes_));
    ++result;
  }
}

void Call::substitute(int index, const Input& input) {
  arrays_.input_count = std::max(arrays_.input_count, index + 1);
  Operand& operand = arrays_.inputs.at(index) = broadcast(input, batch_axes_);
  if (input.colours && input.colours->extent != 1) {
    operand.batch_strides.at(batch_axes_) = input.colours->stride;
  }
}

bool Call::is_interleaved() const {
  const View& to = targets().front().view();
  const int last = arrays_.batch.rank - 1;
  // More would be a batch of small images, whose kernels need less scratch.
  constexpr std::int64_t most_channels = 4096;
  if (last < 0 || to.shape[last] < 2 || to.shape[last] > most_channels) return false;
  const std::int64_t step = std::abs(to.strides[-1]);
  return std::abs(to.strides[last]) < step &&
         (to.shape[-2] == 1 || step <= std::abs(to.strides[-2]));
}

Arrays Call::pictures(int coloured) const {
  Arrays arrays = arrays_;
  const View& to = targets().front().view();
  Result& result = arrays.results[0];
  result.dtype = to.dtype;
  if (!is_interleaved()) return arrays;
  const int last = arrays.batch.rank - 1;
  // Kernels count the elements of a row with an int.
  if (std::max(result.cols, arrays.inputs[0].cols) >= (1 << 30) / to.shape[last]) return arrays;
  for (int i = coloured; i < arrays.input_count; ++i) {
    if (arrays.inputs[i].batch_strides[last] != 0) return arrays;
  }
  result.channels = to.shape[last];
  for (Operand& input : std::span(arrays.inputs).first(coloured)) {
    input.planes = result.channels;
    input.plane_stride = std::exchange(input.batch_strides[last], 0);
  }
  arrays.batch.rank = last;
  return arrays;
}

Array Call::solve_pictures(int coloured, const Solver& solver) const {
  if (!has_work()) return result(0);
  const Arrays arrays = pictures(coloured);
  const View& target = targets().front().view();
  const Array to = arrays.batch.rank == arrays_.batch.rank
                       ? Array(target)
                       : moved(target, arrays.batch.rank, target.shape.size() - 1);
  home().run_together([&](const Worker& worker) { solve(solver, worker, arrays, {&to, 1}); });
  return result(0);
}

Array Call::zeros() const {
  return solve([](const Arrays& arrays, const Worker& worker) {
    const Result& result = arrays.results[0];
    const auto bytes = static_cast<std::size_t>(result_bytes(arrays.batch, result));
    if (worker.queue != nullptr) {
      cuda::set_to_zero(result.data, bytes, *worker.queue);
    } else {
      parallel_for(static_cast<std::int64_t>(bytes), 0.2,
                   [&](std::int64_t begin, std::int64_t end) {
                     std::memset(static_cast<std::byte*>(result.data) + begin, 0, end - begin);
                   });
    }
  });
}

Array Call::scratch(const Dims& shape, DType dtype, Device device) const {
  if (!device.is_cuda()) return {shape, dtype};
  std::shared_ptr<void> memory = cuda::allocate_scratch(dense_bytes(shape, dtype, device), *queue_);
  const View view{memory.get(), dtype, device, shape, dense_strides(shape)};
  return Array(view, std::move(memory));
}

Worker Call::home() const { return {queue_ && result(0).device().is_cuda() ? &*queue_ : nullptr}; }

Array Call::solve(const Solver& solver) const {
  if (has_work()) home().run_together([&](const Worker& worker) { solve(solver, worker); });
  return result(0);
}

void Call::solve(const Solver& solver, const Worker& home) const {
  if (has_work()) solve(solver, home, arrays_, targets());
}

void Call::solve(const Solver& solver, const Worker& home, const Arrays& arrays,
                 std::span<const Array> to) const {
  // With an empty input there is nothing to send, and the host writes the zeros.
  const bool has_terms = std::ranges::all_of(
      std::span(arrays.inputs).first(arrays.input_count),
      [](const Operand& input) { return input.planes > 0 && input.pixels() > 0; });
  if (!queue_ || home.queue != nullptr || !has_terms) {
    return Pieces(solver, home, allows_bands_).solve(arrays, to);
  }
  const Solver staged = [&](const Arrays& piece, const Worker& /*host*/) {
    cuda::run_staged(piece, *queue_, [&solver](const Arrays& chunk, const cuda::Queue& queue) {
      solver(chunk, {&queue});
    });
  };
  // Items stay whole, since each band would send its item again.
  Pieces(staged, home, /*allows_bands=*/false).solve(arrays, to);
}

}  // namespace tilewise::ops
