#include "tilewise/runtime.hpp"

#include "core/errors.hpp"
#include "core/parallel.hpp"
#include "cpu/backend.hpp"
#include "cuda/backend.hpp"

namespace tilewise {

void set_num_threads(int count) {
  if (count < 1) fail_value("set_num_threads: the count is {}; it must be at least 1", count);
  set_thread_count(count);
}

Info info() {
  return named("info", [] {
    Info about;
    about.version = TILEWISE_VERSION;
    about.simd_target = cpu::simd_target();
    about.simd_targets = cpu::simd_targets();
    about.threads = thread_count();
    try {
      about.gpus = cuda::gpus();
    } catch (const Error& error) {
      about.why_no_gpu = error.what();
    }
    return about;
  });
}

}  // namespace tilewise
