#include "cpu/runtime/scratch.hpp"

#include <algorithm>
#include <memory>
#include <vector>

#include "cpu/backend.hpp"

namespace tilewise::cpu {
namespace {

// Work that needs a larger buffer takes long enough to pay for allocating it.
constexpr std::size_t max_kept_bytes = std::size_t{1} << 20;

struct Buffer {
  std::shared_ptr<void> memory;
  std::size_t bytes = 0;
};

struct BufferStack {
  std::vector<Buffer> buffers;
  std::size_t in_use = 0;
};

thread_local BufferStack this_thread;

}  // namespace

void* push_scratch(std::size_t bytes) {
  BufferStack& stack = this_thread;
  if (stack.in_use == stack.buffers.size()) stack.buffers.emplace_back();
  Buffer& buffer = stack.buffers[stack.in_use];
  // From that size on, memory is reused, and so has no page faults.
  if (bytes > max_kept_bytes) bytes = std::max(bytes, 2 * max_kept_bytes);
  if (buffer.bytes < bytes) buffer = {.memory = allocate(bytes), .bytes = bytes};
  ++stack.in_use;
  return buffer.memory.get();
}

void pop_scratch() {
  BufferStack& stack = this_thread;
  Buffer& buffer = stack.buffers[--stack.in_use];
  if (buffer.bytes > max_kept_bytes) buffer = {};
}

}  // namespace tilewise::cpu
