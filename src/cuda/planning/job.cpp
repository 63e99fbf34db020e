#include "cuda/planning/job.hpp"

#include <vector>

#include "cuda/runtime/staging/packing.hpp"

namespace tilewise::cuda {

Reachable::Reachable(const Batch& batch, Operand& operand, const Queue& queue) {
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

}  // namespace tilewise::cuda
