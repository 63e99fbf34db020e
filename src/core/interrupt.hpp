// How Context::poll ends a call. The calling thread polls, and the others learn of it from a flag.
#pragma once

#include <atomic>
#include <chrono>
#include <exception>
#include <functional>
#include <thread>

namespace tilewise {

// Throws if the call that this thread works for is to end. `parallel_for` calls it between ranges,
// so only an item that may take over some 50 ms needs it. It takes up to 30 ns.
void stop_if_interrupted();

// While one lives, its thread works for a call that polls so. An empty `poll` changes nothing.
class Interruptible {
 public:
  explicit Interruptible(const std::function<void()>& poll);
  ~Interruptible();
  Interruptible(const Interruptible&) = delete;
  Interruptible& operator=(const Interruptible&) = delete;

  // The one that this thread works for, or null.
  static Interruptible*& current();

  void check();

 private:
  const std::function<void()>& poll_;
  Interruptible* outer_ = current();
  std::thread::id caller_ = std::this_thread::get_id();
  std::chrono::steady_clock::time_point next_poll_;  // Set by the first check.
  std::exception_ptr reason_;
  std::atomic<bool> has_reason_ = false;
};

}  // namespace tilewise
