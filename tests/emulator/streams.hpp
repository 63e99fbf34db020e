// Streams and events. Work on a stream from cuStreamCreate runs only once something waits for it,
// so a missing wait gives a wrong result. On any other handle it runs at once, so that tests can
// read "device" memory right after a call.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <utility>

namespace emulator {

struct Stream {
  std::deque<std::function<void()>> waiting;
  std::int64_t started = 0;
  bool is_capturing = false;

  [[nodiscard]] std::int64_t queued() const { return started + std::ssize(waiting); }

  void run_until(std::int64_t count) {
    while (started < count) {
      const std::function<void()> work = std::move(waiting.front());
      waiting.pop_front();
      ++started;
      work();
    }
  }
};

struct Event {
  std::shared_ptr<Stream> stream;
  std::int64_t position = 0;
  bool is_captured = false;

  void wait() const {
    if (stream) stream->run_until(position);
  }
};

class Streams {
 public:
  void* create() {
    const auto stream = std::make_shared<Stream>();
    lazy_[stream.get()] = stream;
    return stream.get();
  }

  void destroy(void* handle) {
    record(handle).wait();
    lazy_.erase(handle);
  }

  [[nodiscard]] std::shared_ptr<Stream> find(void* handle) const {
    const auto found = lazy_.find(handle);
    return found == lazy_.end() ? nullptr : found->second;
  }

  void queue(void* handle, std::function<void()> work) const {
    if (const auto stream = find(handle)) {
      stream->waiting.push_back(std::move(work));
    } else {
      work();
    }
  }

  [[nodiscard]] Event record(void* handle) const {
    const auto stream = find(handle);
    if (!stream) return {};
    return {.stream = stream, .position = stream->queued(), .is_captured = stream->is_capturing};
  }

  void finish_all() const {
    for (const auto& [handle, stream] : lazy_) record(handle).wait();
  }

  [[nodiscard]] std::int64_t unfinished() const {
    std::int64_t count = 0;
    for (const auto& [handle, stream] : lazy_) count += std::ssize(stream->waiting);
    return count;
  }

  [[nodiscard]] bool any_is_capturing() const {
    for (const auto& [handle, stream] : lazy_) {
      if (stream->is_capturing) return true;
    }
    return false;
  }

 private:
  std::map<void*, std::shared_ptr<Stream>> lazy_;
};

}  // namespace emulator
