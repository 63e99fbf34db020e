#include "core/interrupt.hpp"

#include <utility>

namespace tilewise {
namespace {

// Python's poll may wait 5 ms for the GIL, which must stay a small share.
constexpr std::chrono::milliseconds poll_interval{50};

}  // namespace

Interruptible::Interruptible(const std::function<void()>& poll) : poll_(poll) {
  if (poll) current() = this;
}

Interruptible::~Interruptible() { current() = outer_; }

Interruptible*& Interruptible::current() {
  thread_local Interruptible* call = nullptr;
  return call;
}

void Interruptible::check() {
  if (has_reason_) std::rethrow_exception(reason_);
  if (std::this_thread::get_id() != caller_) return;
  const auto now = std::chrono::steady_clock::now();
  if (now < next_poll_) return;
  if (std::exchange(next_poll_, now + poll_interval).time_since_epoch().count() == 0) return;
  try {
    poll_();
  } catch (const std::exception&) {
    reason_ = std::current_exception();
    has_reason_ = true;
    throw;
  }
}

void stop_if_interrupted() {
  if (Interruptible* call = Interruptible::current()) call->check();
}

}  // namespace tilewise
