// Everything in the kernels that is not plain C++. The tests' emulator replaces this one file, so
// CUDA built-ins and inline PTX appear nowhere else.
#pragma once

#include "core/portable/inlining.hpp"

#define TILEWISE_DEVICE __device__ __forceinline__
#define TILEWISE_COLD __device__ __noinline__
#define TILEWISE_KERNEL(threads, blocks_per_multiprocessor) \
  extern "C" __global__ void __launch_bounds__(threads, blocks_per_multiprocessor)

// Lets a kernel take a parameter's address without copying it to local memory.
#define TILEWISE_PARAMETER const __grid_constant__

#define TILEWISE_PRAGMA(text) _Pragma(#text)
#define TILEWISE_UNROLL_BY(count) TILEWISE_PRAGMA(unroll(count))

namespace tilewise::device {

TILEWISE_DEVICE int thread_index() { return static_cast<int>(threadIdx.x); }
TILEWISE_DEVICE int block_index() { return static_cast<int>(blockIdx.x); }
TILEWISE_DEVICE int block_count() { return static_cast<int>(gridDim.x); }

// The plan's `shared_bytes`, aligned to 16.
TILEWISE_DEVICE unsigned char* shared_memory() {
  extern __shared__ __align__(16) unsigned char bytes[];
  return bytes;
}

TILEWISE_DEVICE void sync_block() { __syncthreads(); }

// Also a barrier.
TILEWISE_DEVICE bool any_in_block(bool condition) { return __syncthreads_or(condition) != 0; }

// All 32 lanes of a warp take part in these.
TILEWISE_DEVICE void sync_warp() { __syncwarp(); }
TILEWISE_DEVICE unsigned lanes_where(bool condition) { return __ballot_sync(~0U, condition); }
TILEWISE_DEVICE bool any_in_warp(bool condition) { return __any_sync(~0U, condition) != 0; }

template <class T>
TILEWISE_DEVICE T shuffle(T value, int from_lane) {
  return __shfl_sync(~0U, value, from_lane);
}

template <class T>
TILEWISE_DEVICE T shuffle_xor(T value, int lane_mask) {
  return __shfl_xor_sync(~0U, value, lane_mask);
}

// Over a warp. From sm_80 on, each is one instruction.
#if __CUDA_ARCH__ >= 800
TILEWISE_DEVICE unsigned greatest_in_warp(unsigned value) { return __reduce_max_sync(~0U, value); }
TILEWISE_DEVICE int sum_in_warp(int value) { return __reduce_add_sync(~0U, value); }
#else
TILEWISE_DEVICE unsigned greatest_in_warp(unsigned value) {
  for (int distance = 16; distance > 0; distance /= 2)
    value = max(value, shuffle_xor(value, distance));
  return value;
}
TILEWISE_DEVICE int sum_in_warp(int value) {
  for (int distance = 16; distance > 0; distance /= 2) value += shuffle_xor(value, distance);
  return value;
}
#endif

TILEWISE_DEVICE int count_bits(unsigned bits) { return __popc(bits); }

TILEWISE_DEVICE float float_from_bits(unsigned bits) { return __uint_as_float(bits); }
TILEWISE_DEVICE unsigned bits_of(float value) { return __float_as_uint(value); }
TILEWISE_DEVICE unsigned high_bits_of(double value) { return __double2hiint(value); }
TILEWISE_DEVICE double double_from_bits(unsigned high, unsigned low) {
  return __hiloint2double(static_cast<int>(high), static_cast<int>(low));
}
TILEWISE_DEVICE unsigned multiply_high(unsigned a, unsigned b) { return __umulhi(a, b); }

// Each hexadecimal digit of `selector` picks a byte: 0 to 3 of `low`, or 4 to 7 of `high`.
TILEWISE_DEVICE unsigned select_bytes(unsigned low, unsigned high, unsigned selector) {
  return __byte_perm(low, high, selector);
}

// These take words as four unsigned bytes.
TILEWISE_DEVICE unsigned add_byte_products(unsigned sum, unsigned a, unsigned b) {
  asm("dp4a.u32.u32 %0, %1, %2, %0;" : "+r"(sum) : "r"(a), "r"(b));
  return sum;
}

TILEWISE_DEVICE unsigned add_byte_distances(unsigned sum, unsigned a, unsigned b) {
  asm("vabsdiff4.u32.u32.u32.add %0, %1, %2, %0;" : "+r"(sum) : "r"(a), "r"(b));
  return sum;
}

TILEWISE_DEVICE unsigned byte_distances(unsigned a, unsigned b) {
  unsigned distances;
  asm("vabsdiff4.u32.u32.u32 %0, %1, %2, %3;" : "=r"(distances) : "r"(a), "r"(b), "r"(0));
  return distances;
}

// From sm_90 on, a warp adds the product of 16 x 4 and 4 x 8 numbers to 16 x 8 sums. Lane 4 g + t
// gives (g, t) and (g + 8, t) of the left factor and (t, g) of the right one, and has columns 2 t
// and 2 t + 1 of the sums' rows g and g + 8.
TILEWISE_DEVICE void add_matrix_product(double* upper, double* lower, const double* left,
                                        double right) {
#if __CUDA_ARCH__ >= 900
  asm("mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, "
      "%2, %3};"
      : "+d"(upper[0]), "+d"(upper[1]), "+d"(lower[0]), "+d"(lower[1])
      : "d"(left[0]), "d"(left[1]), "d"(right));
#endif
}

// The floor of a position under 2^31 in size, as a number and as an int.
TILEWISE_DEVICE float round_down(float position, int& whole) {
  whole = __float2int_rd(position);
  return static_cast<float>(whole);
}

// Doubles around 1.5 * 2^52 are spaced by 1, so two additions do the work of two conversions, at
// four times their rate.
TILEWISE_DEVICE double round_down(double position, int& whole) {
  const double shifted = __dadd_rd(position, 0x1.8p52);
  whole = __double2loint(shifted);
  return shifted - 0x1.8p52;
}

// Within a few roundings, in one or two instructions.
TILEWISE_DEVICE float rough_quotient(float a, float b) { return __fdividef(a, b); }
TILEWISE_DEVICE double rough_quotient(double a, double b) { return a / b; }

// Clamps to [0, 1], and NaN to 0.
TILEWISE_DEVICE float saturated(float value) { return __saturatef(value); }
TILEWISE_DEVICE double saturated(double value) { return value > 0 ? (value < 1 ? value : 1) : 0; }

TILEWISE_DEVICE void sine_and_cosine_of_pi_times(float angle, float& sine, float& cosine) {
  sincospif(angle, &sine, &cosine);
}
TILEWISE_DEVICE void sine_and_cosine_of_pi_times(double angle, double& sine, double& cosine) {
  sincospi(angle, &sine, &cosine);
}

// Keeps the larger of two numbers that are not negative, which is the same in any order.
TILEWISE_DEVICE void raise_to(double* global, double value) {
  atomicMax(reinterpret_cast<long long*>(global), __double_as_longlong(value));
}
TILEWISE_DEVICE void raise_to(float* global, float value) {
  atomicMax(reinterpret_cast<int*>(global), __float_as_int(value));
}

// Whole numbers add up to the same in any order.
TILEWISE_DEVICE void add_to(long long* global, long long value) {
  atomicAdd(reinterpret_cast<unsigned long long*>(global), static_cast<unsigned long long>(value));
}

TILEWISE_DEVICE int exchange(int* global, int value) { return atomicExch(global, value); }

TILEWISE_DEVICE float float_from_half(unsigned short bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

// These round half to even.
TILEWISE_DEVICE unsigned short half_from_float(float value) {
  unsigned short bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}
TILEWISE_DEVICE unsigned short bfloat_from_float(float value) {
#if __CUDA_ARCH__ >= 800
  unsigned short bits;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
#else
  const unsigned bits = bits_of(value);
  return value != value ? 0x7FC0 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
#endif
}

// Stores an aligned value of 4, 8 or 16 bytes in one instruction. Left to itself, the compiler
// sometimes splits it.
template <class T>
TILEWISE_DEVICE void store_whole(T* global, const T& value) {
  unsigned words[(sizeof(T) + 3) / 4];
  memcpy(words, &value, sizeof(T));
  if constexpr (sizeof(T) == 16) {
    asm volatile("st.global.v4.b32 [%0], {%1, %2, %3, %4};" ::"l"(global), "r"(words[0]),
                 "r"(words[1]), "r"(words[2]), "r"(words[3]));
  } else if constexpr (sizeof(T) == 8) {
    asm volatile("st.global.v2.b32 [%0], {%1, %2};" ::"l"(global), "r"(words[0]), "r"(words[1]));
  } else {
    *global = value;
  }
}

// `address + stride` in global memory. Left to itself, the compiler turns a chain of these into
// products, at four instructions each.
template <class T>
TILEWISE_DEVICE T* stepped(T* address, int stride) {
  const void* bytes = address;  // NVRTC 13 fails on a pointer to a struct here.
  asm("mad.wide.s32 %0, %1, %2, %0;" : "+l"(bytes) : "r"(stride), "n"(sizeof(T)));
  __builtin_assume(__isGlobal(bytes));
  return static_cast<T*>(const_cast<void*>(bytes));
}

// Loads 4 bytes, and has the L2 cache fetch the 256 around them in one go.
template <class T>
TILEWISE_DEVICE T load_with_neighbours(const T* global) {
  static_assert(sizeof(T) == 4);
#if __CUDA_ARCH__ >= 800
  unsigned word;
  asm volatile("ld.global.L2::256B.b32 %0, [%1];" : "=r"(word) : "l"(global));
  T value;
  memcpy(&value, &word, sizeof(T));
  return value;
#else
  return *global;
#endif
}

// Brings a line of global memory into the L2 cache.
TILEWISE_DEVICE void prefetch(const void* global) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(global));
}

TILEWISE_DEVICE unsigned shared_address(const void* pointer) {
  return static_cast<unsigned>(__cvta_generic_to_shared(pointer));
}

// The same value, of whose origin the compiler knows nothing more.
TILEWISE_DEVICE int opaque(int value) {
  asm("" : "+r"(value));
  return value;
}

template <class T>
TILEWISE_DEVICE const T* opaque(const T* shared) {
  const auto address = static_cast<unsigned>(opaque(static_cast<int>(shared_address(shared))));
  return static_cast<const T*>(__cvta_shared_to_generic(address));
}

// Starts a copy of 4, 8 or 16 aligned bytes from global to shared memory. A thread's copies have
// landed once `wait_for_loads` has passed their group; other threads also need a barrier.
template <int bytes>
TILEWISE_DEVICE void load_async(void* shared, const void* global) {
#if __CUDA_ARCH__ >= 800
  if constexpr (bytes == 16) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(shared_address(shared)),
                 "l"(global));
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" ::"r"(shared_address(shared)),
                 "l"(global), "n"(bytes));
  }
#else
  struct alignas(bytes) Chunk {
    unsigned words[bytes / 4];
  };
  *static_cast<Chunk*>(shared) = *static_cast<const Chunk*>(global);
#endif
}

// Closes a group of `load_async` copies.
TILEWISE_DEVICE void commit_loads() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

// Waits until at most the latest `pending` groups are under way.
template <int pending = 0>
TILEWISE_DEVICE void wait_for_loads() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_group %0;" ::"n"(pending) : "memory");
#endif
}

// Bulk stores exist from sm_90 on. Every thread that wrote the shared memory calls
// `publish_to_bulk_stores`; after a barrier one thread calls `store_bulk`, with both addresses and
// the size multiples of 16. The source must not change, nor the block end, until that thread's
// `wait_for_bulk_stores` has passed the store.
inline constexpr bool has_bulk_stores = __CUDA_ARCH__ >= 900;

TILEWISE_DEVICE void publish_to_bulk_stores() {
#if __CUDA_ARCH__ >= 900
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
#endif
}

TILEWISE_DEVICE void store_bulk(void* global, const void* shared, int bytes) {
#if __CUDA_ARCH__ >= 900
  asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], %2;" ::"l"(global),
               "r"(shared_address(shared)), "r"(bytes)
               : "memory");
  asm volatile("cp.async.bulk.commit_group;" ::: "memory");
#endif
}

template <int pending = 0>
TILEWISE_DEVICE void wait_for_bulk_stores() {
#if __CUDA_ARCH__ >= 900
  asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(pending) : "memory");
#endif
}

// The two sides of Plan::starts_early.
TILEWISE_DEVICE void let_next_kernel_start() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// Tells the emulator that what is read before the wait was complete before the previous kernel.
TILEWISE_DEVICE void read_inputs_early() {}

TILEWISE_DEVICE void wait_for_previous_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

}  // namespace tilewise::device
