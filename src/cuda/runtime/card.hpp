// A GPU that can run kernels, and the scopes within which the driver is called.
#pragma once

#include "cuda/runtime/driver.hpp"
#include "cuda/runtime/nvrtc.hpp"
#include "cuda/runtime/plan.hpp"

namespace tilewise::cuda {

struct Card {
  Limits limits;
  api::Context context = nullptr;  // The primary one, which the CUDA runtime uses too.
  api::Pool pool = nullptr;        // For scratch memory. Some virtual GPUs have none.
  bool can_start_early = false;
};

// Opens the GPU at the first call. It stays open until the process ends.
const Card& card(int device);

// The one for this process's driver and cards.
const Nvrtc& nvrtc();

// Whether the stream's work goes into a CUDA graph. Needs a current context.
bool is_capturing(api::Stream stream);

// Makes a card's context current, and afterwards the caller's again.
class ContextScope {
 public:
  // Does not throw, so that destructors can use it: after a failure, the next driver call fails.
  explicit ContextScope(const Card& gpu) noexcept;
  ~ContextScope();
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;

 private:
  bool pushed_ = false;
};

// Lets this thread allocate and load while it, or another thread, captures a graph. Such calls take
// effect at once and are no part of the graph.
class OutsideCapture {
 public:
  OutsideCapture() noexcept { driver().cuThreadExchangeStreamCaptureMode(&mode_); }
  ~OutsideCapture() { driver().cuThreadExchangeStreamCaptureMode(&mode_); }
  OutsideCapture(const OutsideCapture&) = delete;
  OutsideCapture& operator=(const OutsideCapture&) = delete;

 private:
  int mode_ = api::capture_mode_relaxed;
};

}  // namespace tilewise::cuda
