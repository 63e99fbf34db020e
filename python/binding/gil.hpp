// Giving up the GIL and taking it back, also while the interpreter shuts down.
#pragma once

#include <Python.h>

#include <chrono>
#include <thread>

namespace tilewise::python {

// Before Python 3.14, a daemon thread that asks for the GIL during shutdown is ended by unwinding
// its stack, which aborts the process at the first destructor. Such a thread sleeps here instead.
template <class Take>
auto take_gil_or_sleep(const Take& take) noexcept {
  try {
    return take();
  } catch (...) {
    while (true) std::this_thread::sleep_for(std::chrono::hours(1));
  }
}

class WithoutGil {
 public:
  WithoutGil() = default;
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;
  ~WithoutGil() {
    take_gil_or_sleep([this] { PyEval_RestoreThread(state_); });
  }

 private:
  PyThreadState* state_ = PyEval_SaveThread();
};

class WithGil {
 public:
  WithGil() = default;
  WithGil(const WithGil&) = delete;
  WithGil& operator=(const WithGil&) = delete;
  ~WithGil() { PyGILState_Release(state_); }

 private:
  PyGILState_STATE state_ = take_gil_or_sleep(PyGILState_Ensure);
};

}  // namespace tilewise::python
