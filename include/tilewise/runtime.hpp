// The only calls that concern the whole process.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace tilewise {

/// Limits the threads of later calls on the CPU; `count` is at least 1. The default is every core
/// that the process may use. Results do not depend on it.
void set_num_threads(int count);

struct Gpu {
  std::string name;
  int compute_capability = 0;  ///< 90 stands for 9.0.
  std::int64_t memory_bytes = 0;
  int index = 0;  ///< As in `Device::cuda(index)`. Cards that cannot be used count too.
};

struct Info {
  std::string version;
  std::string simd_target;                ///< The instruction set in use, such as "AVX2".
  std::vector<std::string> simd_targets;  ///< Those that the variable TILEWISE_SIMD may name here.
  int threads = 0;
  std::vector<Gpu> gpus;   ///< The usable ones, in the order of their indices.
  std::string why_no_gpu;  ///< What is missing, when `gpus` is empty.
};

/// Describes this build and this machine. It starts the CUDA driver if there is one.
Info info();

}  // namespace tilewise
