#include "ops/motion/findings.hpp"

#include <cstddef>
#include <cstring>

#include "core/errors.hpp"
#include "ops/call/layout.hpp"
#include "ops/call/placement.hpp"

namespace tilewise::ops {
namespace {

Pairs pairs_of(const Arrays& arrays) { return {arrays.batch, arrays.inputs[0], arrays.inputs[1]}; }

}  // namespace

portable::Findings records_at(void* memory, DType real) {
  auto* bytes = static_cast<unsigned char*>(memory);
  const int size = size_of(real);
  return {bytes, bytes + 2 * size, bytes + 3 * size, 4 * size, 4 * size, 4 * size};
}

Finder::Finder(const Input& first, const Input& second, const Context& context,
               std::string_view batch_advice)
    : context_(context),
      home_(first.view->device),
      batch_shape_(broadcast_batches({first, second}, batch_advice)) {
  if (context.out) fail_value("out is set, but there are several results; use allocate_result");
  const DType natural = natural_dtype({first.item.dtype, second.item.dtype});
  dtype_ = real_dtype(context, natural);
  real_ = natural == DType::float64 ? natural : dtype_;
  queue_ = working_queue({first, second}, context);
  arrays_ = merged(broadcast({first, second}, batch_shape_));
}

Finder::Target Finder::target(const Dims& shape, DType dtype, DType computed) const {
  Target made{allocate_result(shape, dtype, home_, context_), nullptr, computed};
  if (shape.product() > 0 && (dtype != computed || !is_dense(made.result))) {
    made.buffer = at_home().scratch(shape.product() * size_of(computed));
  }
  return made;
}

void Finder::Target::deliver(const Worker& worker) const {
  if (buffer) worker.scatter(data(), computed, result);
}

Location Finder::find(const Dims& lattice, const Solver& solver,
                      const std::function<void(const Worker&)>& besides) const {
  Dims shape = batch_shape_;
  for (const std::int64_t extent : lattice) shape.push_back(extent);
  Dims with_components = shape;
  with_components.push_back(2);
  const Target shift = target(with_components);
  const Target score = target(shape);
  const Target status = target(shape, DType::uint8, DType::uint8);
  const portable::Findings findings{.shifts = shift.data(),
                                    .scores = score.data(),
                                    .statuses = static_cast<unsigned char*>(status.data()),
                                    .shift_bytes = 2 * size_of(real_),
                                    .score_bytes = size_of(real_),
                                    .status_bytes = 1};

  at_home().run_together([&](const Worker& worker) {
    if (besides) besides(worker);
    if (shape.product() == 0) return;
    if (queue_ && !home_.is_cuda()) {
      find_staged(lattice.product(), findings, solver);
    } else {
      solver(pairs_of(arrays_), findings, worker);
    }
    for (const Target* part : {&shift, &score, &status}) part->deliver(worker);
  });
  return {shift.result, score.result, status.result};
}

// A chunk brings one array back from the GPU, so its findings travel as records.
void Finder::find_staged(std::int64_t lattice_size, const portable::Findings& findings,
                         const Solver& solver) const {
  const std::int64_t count = arrays_.batch.count() * lattice_size;
  const Array memory({count, 4}, real_);
  Arrays arrays = arrays_;
  arrays.result = {.data = memory.view().data, .dtype = real_, .rows = lattice_size, .cols = 4};
  cuda::run_staged(arrays, *queue_, [&](const Arrays& chunk, const cuda::Queue& queue) {
    solver(pairs_of(chunk), records_at(chunk.result.data, real_), {&queue});
  });
  const portable::Findings records = records_at(memory.view().data, real_);
  for (std::int64_t item = 0; item < count; ++item) {
    const portable::Findings from = records.from(item);
    const portable::Findings to = findings.from(item);
    std::memcpy(to.shifts, from.shifts, to.shift_bytes);
    std::memcpy(to.scores, from.scores, to.score_bytes);
    *to.statuses = *from.statuses;
  }
}

}  // namespace tilewise::ops
