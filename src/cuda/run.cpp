// Launches the plans, with the operands and the scratch memory that they need.
#include <algorithm>
#include <vector>

#include "cuda/backend.hpp"
#include "cuda/describe.hpp"
#include "cuda/kernels/scatter_parameters.hpp"
#include "cuda/planning.hpp"
#include "cuda/runtime/launch.hpp"
#include "cuda/runtime/packing.hpp"

namespace tilewise::cuda {
namespace {

// Brings masks, weights or matrices within a kernel's reach, and rewrites their operand to match.
// Few bytes from the host go in the kernel's parameters, and more are uploaded.
class Reachable {
 public:
  Reachable(const Batch& batch, Operand& operand, const Queue& queue) {
    if (!operand.on_host) return;
    const Packing packing(batch, operand);
    const std::int64_t bytes = packing.source.bytes();
    if (bytes <= device::max_host_bytes) {
      unsigned char* start = parameter_.emplace().bytes;
      packing.source.gather(start, 0, bytes);
      operand = packing.at(start);
      operand.on_host = true;
      parameter_->first = narrow(static_cast<const unsigned char*>(operand.data) - start);
    } else {
      std::vector<std::byte> packed(bytes);
      packing.source.gather(packed.data(), 0, bytes);
      uploaded_ = allocate_scratch(packed.size(), queue);
      upload(uploaded_.get(), packed.data(), packed.size(), queue);
      operand = packing.at(uploaded_.get());
    }
  }

  [[nodiscard]] const void* parameter() const { return parameter_ ? &*parameter_ : nullptr; }

 private:
  std::optional<device::HostBytes<1>> parameter_;
  std::shared_ptr<void> uploaded_;
};

template <class Arguments>
void launch(const Job<Arguments>& job, const Queue& queue, const void* host_bytes = nullptr) {
  launch(job.plan, &job.arguments, host_bytes, queue);
}

template <class Problem>
void run_with(Problem problem, Operand Problem::* small_operand, const Queue& queue) {
  const Reachable operand(problem.batch, problem.*small_operand, queue);
  launch(plan(problem, limits(queue.device)), queue, operand.parameter());
}

template <class Problem>
void run_reduction(const Problem& problem, const Queue& queue, const void* host_bytes) {
  const Limits& card = limits(queue.device);
  auto job = plan(problem, card);
  const int parts = job.arguments.parts.value;
  if (parts == 1) return launch(job, queue, host_bytes);

  const Result& result = problem.result;
  const std::int64_t items = problem.batch.count();
  const std::shared_ptr<void> partial_sums =
      allocate_scratch(items * parts * result.item_size() * size_of(result.dtype), queue);
  job.arguments.result = partial_sums.get();
  launch(job, queue, host_bytes);
  launch(plan_parts(partial_sums.get(), items, parts, result, card), queue);
}

void run_in_two_passes(const BoxProblem& problem, const Queue& queue) {
  const std::int64_t items = problem.batch.count();
  const std::int64_t rows = problem.result.rows;
  const std::int64_t row_bytes = problem.images.cols * size_of(problem.result.dtype);
  const std::int64_t result_bytes =
      items * problem.result.item_size() * size_of(problem.result.dtype);
  const std::int64_t scratch_bytes = std::max<std::int64_t>(result_bytes / 10, 8 << 20);
  const std::int64_t piece_rows = std::clamp<std::int64_t>(scratch_bytes / row_bytes, 1, rows);
  const std::int64_t piece_items =
      std::clamp<std::int64_t>(scratch_bytes / (rows * row_bytes), 1, items);
  const std::shared_ptr<void> scratch =
      allocate_scratch(piece_items * piece_rows * row_bytes, queue);
  for (std::int64_t item = 0; item < items; item += piece_items) {
    for (std::int64_t row = 0; row < rows; row += piece_rows) {
      const BoxPiece piece{.first_item = narrow(item),
                           .items = narrow(std::min(piece_items, items - item)),
                           .first_row = narrow(row),
                           .rows = narrow(std::min(piece_rows, rows - row))};
      for (const auto& pass : plan_passes(problem, piece, scratch.get())) launch(pass, queue);
    }
  }
}

}  // namespace

void run(const CorrelateProblem& problem, const Queue& queue) {
  run_with(problem, &CorrelateProblem::masks, queue);
}

void run(const WeightedSumProblem& problem, const Queue& queue) {
  WeightedSumProblem reachable = problem;
  const Reachable weights(problem.batch, reachable.weights, queue);
  run_reduction(reachable, queue, weights.parameter());
}

void run(const DotProblem& problem, const Queue& queue) { run_reduction(problem, queue, nullptr); }

void run(const MatchProblem& problem, const Queue& queue) {
  launch(plan(problem, limits(queue.device)), queue);
}

void run(const BoxProblem& problem, const Queue& queue) {
  if (const auto job = plan(problem, limits(queue.device))) return launch(*job, queue);
  run_in_two_passes(problem, queue);
}

void run(const GridProblem& problem, const Queue& queue) {
  run_with(problem, &GridProblem::matrices, queue);
}

void run(const RemapProblem& problem, const Queue& queue) {
  launch(plan(problem, limits(queue.device)), queue);
}

void run(const WarpProblem& problem, const Queue& queue) {
  run_with(problem, &WarpProblem::matrices, queue);
}

void scatter(const void* from, DType dtype, const View& to, const Queue& queue) {
  using Arguments = device::ScatterArguments;
  static_assert(Arguments::max_rank == Dims::capacity);
  Arguments arguments{
      .from = from, .to = to.data, .count = to.shape.product(), .rank = to.shape.size()};
  std::ranges::copy(to.shape, std::begin(arguments.extents));
  std::ranges::copy(to.strides, std::begin(arguments.strides));
  const device::ScatterShape shape{code_of(dtype), code_of(to.dtype)};
  const Plan copy{.kernel = specialise("scatter", shape),
                  .blocks = narrow(divide_up(arguments.count, Arguments::threads)),
                  .threads = Arguments::threads};
  launch(copy, &arguments, nullptr, queue);
}

}  // namespace tilewise::cuda
