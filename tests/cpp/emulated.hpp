// Helpers for tests that run on the emulator.
#pragma once

#include "cuda/backend.hpp"
#include "cuda/runtime/card.hpp"
#include "emulator/control.hpp"

namespace tilewise::cuda {

// How much one of the emulator's counters has grown.
class Counter {
 public:
  explicit Counter(const char* name) : name_(name), start_(emulator_count(name)) {}
  [[nodiscard]] std::int64_t growth() const { return emulator_count(name_) - start_; }

 private:
  const char* name_;
  std::int64_t start_;
};

// A stream whose work runs only once something waits for it.
class LazyStream {
 public:
  LazyStream() {
    const ContextScope scope(card(0));
    check(driver().cuStreamCreate(&stream_, api::stream_non_blocking), "create a stream");
  }
  ~LazyStream() {
    const ContextScope scope(card(0));
    driver().cuStreamDestroy_v2(stream_);
  }
  LazyStream(const LazyStream&) = delete;
  LazyStream& operator=(const LazyStream&) = delete;

  [[nodiscard]] Queue queue() const { return {.stream = stream_}; }
  [[nodiscard]] void* handle() const { return stream_; }
  void set_capturing(bool is_capturing) const { emulator_set_capturing(stream_, is_capturing); }

  void finish() const {
    const ContextScope scope(card(0));
    check(driver().cuStreamSynchronize(stream_), "finish");
  }

 private:
  api::Stream stream_ = nullptr;
};

}  // namespace tilewise::cuda
