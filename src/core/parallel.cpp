#include "core/parallel.hpp"

#include <oneapi/tbb/blocked_range.h>
#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/info.h>
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/task_arena.h>
#include <oneapi/tbb/task_group.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cmath>
#include <cstddef>
#include <future>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>

#include "core/interrupt.hpp"
#include "core/system/system.hpp"

namespace tilewise {
namespace {

// Waking a sleeping thread takes tens of microseconds, and handing it a range about one.
constexpr double min_parallel_nanoseconds = 30'000;
constexpr double min_range_nanoseconds = 8'000;

// A call that may be interrupted checks after this much work. Page faults can make a guess 40
// times too low.
constexpr double unchecked_nanoseconds = 2.5e6;
// From this much for each thread on, starting one more costs little.
constexpr double long_nanoseconds = 20e6;

// oneTBB starts at least this many threads when asked to, and warns on stderr beyond its limit.
constexpr int max_oversubscribed_threads = 256;

std::atomic<int> requested_threads{0};  // 0 stands for every core.
std::atomic<bool> workers_started{false};
std::atomic<bool> workers_lost{false};
thread_local bool inside_body = false;
thread_local double nanoseconds_since_check = 0;

// A forked child inherits oneTBB's locks and queues but none of its threads, and would hang on
// them.
[[maybe_unused]] const bool watches_forks =
    os::in_forked_children([] { workers_lost = workers_started.load(); });

int core_count() {
  static const int cores = tbb::info::default_concurrency();
  return cores;
}

// The arena for a number of threads. Loops in flight keep theirs when that number changes.
class Arenas {
 public:
  std::shared_ptr<tbb::task_arena> get(int threads) {
    const std::scoped_lock lock(mutex_);
    if (threads == threads_) return arena_;
    // The lowest control binds all users of oneTBB in the process, so ours only ever raises.
    constexpr auto limit = tbb::global_control::max_allowed_parallelism;
    raised_limit_.reset();
    if (threads > core_count()) raised_limit_.emplace(limit, static_cast<std::size_t>(threads));
    // An arena beyond the application's own limit would warn on stderr.
    const auto allowed = static_cast<int>(tbb::global_control::active_value(limit));
    arena_ = std::make_shared<tbb::task_arena>(std::min(threads, allowed));
    arena_->initialize();
    threads_ = threads;
    return arena_;
  }

 private:
  std::mutex mutex_;
  int threads_ = 0;
  std::optional<tbb::global_control> raised_limit_;
  std::shared_ptr<tbb::task_arena> arena_;
};

// Never destroyed: at exit other threads may still compute, and a forked child must not touch it.
Arenas& arenas() {
  static Arenas& instance = *new Arenas;
  return instance;
}

// Lends a thread to a call.
class BodyScope {
 public:
  explicit BodyScope(Interruptible* call) : outer_(std::exchange(Interruptible::current(), call)) {
    inside_body = true;
  }
  ~BodyScope() {
    inside_body = false;
    Interruptible::current() = outer_;
  }
  BodyScope(const BodyScope&) = delete;
  BodyScope& operator=(const BodyScope&) = delete;

 private:
  Interruptible* outer_;
};

void run_range(std::int64_t begin, std::int64_t end, double item_nanoseconds,
               const RangeBody& body) {
  if (Interruptible::current() == nullptr) return body(begin, end);
  const auto most_items =
      static_cast<std::int64_t>(unchecked_nanoseconds / (item_nanoseconds + 1e-3)) + 1;
  for (; begin < end; begin += most_items) {
    const std::int64_t items = std::min(most_items, end - begin);
    // Quick calls seldom read the clock, and many small loops add up.
    nanoseconds_since_check += 100 + static_cast<double>(items) * item_nanoseconds;
    if (nanoseconds_since_check > min_parallel_nanoseconds) {
      nanoseconds_since_check = 0;
      stop_if_interrupted();
    }
    body(begin, begin + items);
  }
}

void run_on_threads(int threads, std::int64_t count, double item_nanoseconds, const RangeBody& body,
                    Interruptible* call) {
  workers_started = true;
  const auto grain = static_cast<std::size_t>(std::ceil(min_range_nanoseconds / item_nanoseconds));
  // The workers take on the caller's rounding and denormal modes, or results would depend on them.
  tbb::task_group_context context(tbb::task_group_context::isolated,
                                  tbb::task_group_context::fp_settings);
  arenas().get(threads)->execute([&] {
    tbb::parallel_for(
        tbb::blocked_range<std::int64_t>(0, count, grain),
        [&](const tbb::blocked_range<std::int64_t>& range) {
          const BodyScope scope(call);
          run_range(range.begin(), range.end(), item_nanoseconds, body);
        },
        context);
  });
}

}  // namespace

void set_thread_count(int count) { requested_threads = count; }

int thread_count() {
  if (workers_lost) return 1;
  const int requested = requested_threads;
  if (requested == 1) return 1;
  const int cores = core_count();
  return requested == 0 ? cores : std::min(requested, std::max(cores, max_oversubscribed_threads));
}

void run_ranges(std::int64_t count, double item_nanoseconds, const RangeBody& body) {
  if (count <= 0) return;
  const bool small = static_cast<double>(count) * item_nanoseconds < min_parallel_nanoseconds;
  const int threads = count == 1 || small || inside_body ? 1 : thread_count();
  if (threads == 1) return run_range(0, count, item_nanoseconds, body);
  Interruptible* const call = Interruptible::current();
  const auto loop = [&] { run_on_threads(threads, count, item_nanoseconds, body, call); };
  const double total_nanoseconds = static_cast<double>(count) * item_nanoseconds;
  if (call == nullptr || total_nanoseconds < threads * long_nanoseconds) return loop();

  // Once the caller's own ranges are done, oneTBB lets it do nothing but wait for the others'. So
  // another thread takes its place. If the check throws, the future waits for the loop to stop.
  std::future<void> done = std::async(std::launch::async, loop);
  while (done.wait_for(std::chrono::milliseconds(10)) == std::future_status::timeout) call->check();
  done.get();
}

}  // namespace tilewise
