// Working memory that a thread keeps between calls, so that a warm call allocates nothing.
#pragma once

#include <cstddef>
#include <cstdint>

namespace tilewise::cpu {

// Each thread's buffers form a stack. Use them through Scratch.
void* push_scratch(std::size_t bytes);
void pop_scratch();

// Room for `count` elements, aligned to 64 bytes and holding whatever its last user left. It must
// be a local variable or a member of one. Several may live at once, and other threads may use them.
template <class T>
class Scratch {
 public:
  explicit Scratch(std::int64_t count)
      : data_(static_cast<T*>(push_scratch(static_cast<std::size_t>(count) * sizeof(T)))) {}
  ~Scratch() { pop_scratch(); }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  [[nodiscard]] T* data() const { return data_; }
  T& operator[](std::int64_t index) const { return data_[index]; }

 private:
  T* data_;
};

}  // namespace tilewise::cpu
