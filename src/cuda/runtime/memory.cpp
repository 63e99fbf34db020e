// Device memory.
#include <algorithm>
#include <cstdint>
#include <memory>

#include "core/errors.hpp"
#include "cuda/runtime/card.hpp"
#include "cuda/runtime/runtime.hpp"

namespace tilewise::cuda {
namespace {

void check_allocation(api::Status status, std::size_t bytes) {
  if (status != api::success) fail_driver(status, fmt::format("allocate {} bytes", bytes));
}

// The driver may free memory that queued work still uses, so `wait` comes first.
template <class Wait>
std::shared_ptr<void> allocate_unpooled(std::size_t bytes, const Card& gpu, Wait wait) {
  const ContextScope scope(gpu);
  const OutsideCapture outside_capture;
  void* data = nullptr;
  check_allocation(driver().cuMemAlloc_v2(&data, std::max<std::size_t>(bytes, 1)), bytes);
  return {data, [&gpu, wait](void* unused) {
            if (is_forked_child()) return;
            const ContextScope freeing_scope(gpu);
            const OutsideCapture freeing_outside_capture;
            wait();
            driver().cuMemFree_v2(unused);
          }};
}

}  // namespace

std::shared_ptr<void> allocate(std::size_t bytes, int device) {
  return allocate_unpooled(bytes, card(device), [] { driver().cuCtxSynchronize(); });
}

std::shared_ptr<void> allocate_scratch(std::size_t bytes, const Queue& queue) {
  if (queue.scratch != nullptr && *queue.scratch) {
    const Array array = (*queue.scratch)({static_cast<std::int64_t>(bytes)}, DType::uint8,
                                         Device::cuda(queue.device));
    return {array.owner(), array.view().data};
  }
  const Card& gpu = card(queue.device);
  const ContextScope scope(gpu);
  if (gpu.pool == nullptr) {
    if (is_capturing(queue.stream)) {
      fail(Error::Kind::device,
           "this GPU has no memory pools, so a CUDA graph cannot own the call's scratch memory; "
           "set allocate_scratch in the Context");
    }
    return allocate_unpooled(bytes, gpu,
                             [stream = queue.stream] { driver().cuStreamSynchronize(stream); });
  }

  // For the sake of other streams' captures. This stream's still records the allocation.
  const OutsideCapture outside_capture;
  void* data = nullptr;
  check_allocation(driver().cuMemAllocFromPoolAsync(&data, std::max<std::size_t>(bytes, 1),
                                                    gpu.pool, queue.stream),
                   bytes);
  return {data, [&gpu, stream = queue.stream](void* unused) {
            const ContextScope freeing_scope(gpu);
            const OutsideCapture freeing_outside_capture;
            driver().cuMemFreeAsync(unused, stream);
          }};
}

void set_to_zero(void* data, std::size_t bytes, const Queue& queue) {
  const ContextScope scope(card(queue.device));
  check(driver().cuMemsetD8Async(data, 0, bytes, queue.stream), "clear memory");
}

}  // namespace tilewise::cuda
