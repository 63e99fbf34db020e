// Stands in for src/cuda/device/intrinsics.cuh. A new intrinsic is plain C++ here, on top of the
// hooks if it involves other threads. Threads take turns, so every operation is atomic.
#pragma once

#include "builtins.cuh"
#include "hooks.hpp"

#include "core/portable/inlining.hpp"

#define TILEWISE_DEVICE inline
#define TILEWISE_COLD inline
#define TILEWISE_KERNEL(threads, blocks_per_multiprocessor)                       \
  constexpr int emulated_max_threads = (threads);                                 \
  constexpr int emulated_blocks_per_multiprocessor = (blocks_per_multiprocessor); \
  static void
#define TILEWISE_PARAMETER const
#define TILEWISE_PRAGMA(text)
#define TILEWISE_UNROLL_BY(count)

namespace tilewise::device {

using emulator::block_count;
using emulator::block_index;
using emulator::shared_memory;
using emulator::thread_index;

inline void sync_block(emulator::Site site = emulator::Site::here()) {
  emulator::meet_block(false, site);
}

inline bool any_in_block(bool condition, emulator::Site site = emulator::Site::here()) {
  return emulator::meet_block(condition, site);
}

inline void sync_warp(emulator::Site site = emulator::Site::here()) {
  emulator::meet_warp(0, 0, true, site);
}

EMULATOR_UNCHECKED inline bool any_in_warp(bool condition,
                                           emulator::Site site = emulator::Site::here()) {
  const unsigned long long* votes = emulator::meet_warp(condition, 0, false, site);
  for (int lane = 0; lane < 32; ++lane) {
    if (votes[lane] != 0) return true;
  }
  return false;
}

template <class T>
EMULATOR_UNCHECKED T shuffle(T value, int from_lane, emulator::Site site = emulator::Site::here()) {
  static_assert(sizeof(T) <= 8);
  unsigned long long bits = 0;
  __builtin_memcpy(&bits, &value, sizeof(T));
  bits = emulator::meet_warp(bits, ~0ULL, false, site)[from_lane & 31];
  __builtin_memcpy(&value, &bits, sizeof(T));
  return value;
}

EMULATOR_UNCHECKED inline void add_matrix_product(double* upper, double* lower, const double* left,
                                                  double right,
                                                  emulator::Site site = emulator::Site::here()) {
  const double own[3] = {left[0], left[1], right};
  double all[3][32];
  for (int i = 0; i < 3; ++i) {
    const auto bits = __builtin_bit_cast(unsigned long long, own[i]);
    __builtin_memcpy(all[i], emulator::meet_warp(bits, ~0ULL, false, site), sizeof(all[i]));
  }
  const int lane = thread_index() % 32;
  for (int term = 0; term < 4; ++term) {
    for (int j = 0; j < 2; ++j) {
      const double factor = all[2][(lane % 4 * 2 + j) * 4 + term];
      upper[j] = __builtin_fma(all[0][lane / 4 * 4 + term], factor, upper[j]);
      lower[j] = __builtin_fma(all[1][lane / 4 * 4 + term], factor, lower[j]);
    }
  }
}

template <class T>
T shuffle_xor(T value, int lane_mask, emulator::Site site = emulator::Site::here()) {
  return shuffle(value, thread_index() ^ lane_mask, site);
}

inline float float_from_bits(unsigned bits) { return __builtin_bit_cast(float, bits); }
inline unsigned bits_of(float value) { return __builtin_bit_cast(unsigned, value); }

inline unsigned multiply_high(unsigned a, unsigned b) {
  return static_cast<unsigned>(static_cast<unsigned long long>(a) * b >> 32);
}

inline unsigned select_bytes(unsigned low, unsigned high, unsigned selector) {
  const unsigned long long bytes = static_cast<unsigned long long>(high) << 32 | low;
  unsigned word = 0;
  for (int i = 0; i < 4; ++i) word |= (bytes >> 8 * (selector >> 4 * i & 7) & 0xFF) << 8 * i;
  return word;
}

template <class Real>
Real round_down(Real position, int& whole) {
  if (!(fabs(position) < 0x1p31)) emulator::fault("a position beyond the range of an int");
  whole = static_cast<int>(floor(position));
  return floor(position);
}

inline float float_from_half(unsigned short bits) { return __builtin_bit_cast(_Float16, bits); }
inline unsigned short half_from_float(float value) {
  return __builtin_bit_cast(unsigned short, static_cast<_Float16>(value));
}
inline unsigned short bfloat_from_float(float value) {
  const unsigned bits = bits_of(value);
  return value != value ? 0x7FC0 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

template <class T>
void store_whole(T* global, const T& value) {
  *global = value;
}

template <class T>
T load_with_neighbours(const T* global) {
  return *global;
}

inline unsigned add_byte_products(unsigned sum, unsigned a, unsigned b) {
  for (int bit = 0; bit < 32; bit += 8) sum += (a >> bit & 0xFF) * (b >> bit & 0xFF);
  return sum;
}

inline unsigned byte_distances(unsigned a, unsigned b) {
  unsigned distances = 0;
  for (int bit = 0; bit < 32; bit += 8) {
    const unsigned first = a >> bit & 0xFF;
    const unsigned second = b >> bit & 0xFF;
    distances |= (first < second ? second - first : first - second) << bit;
  }
  return distances;
}

inline unsigned add_byte_distances(unsigned sum, unsigned a, unsigned b) {
  return add_byte_products(sum, byte_distances(a, b), 0x01010101);
}

template <class T>
T opaque(T value) {
  return value;
}

inline void prefetch(const void* global) {
  static_cast<void>(*static_cast<const volatile char*>(global));
}

template <int bytes>
void load_async(void* shared, const void* global) {
  static_assert(bytes == 4 || bytes == 8 || bytes == 16);
  emulator::load_async(shared, global, bytes);
}

using emulator::commit_loads;

template <int pending = 0>
void wait_for_loads() {
  emulator::wait_for_loads(pending);
}

inline constexpr bool has_bulk_stores = __CUDA_ARCH__ >= 900;
using emulator::publish_to_bulk_stores;

inline void store_bulk(void* global, const void* shared, int bytes) {
  if (__CUDA_ARCH__ < 900) emulator::fault("a bulk store on a card before sm_90");
  emulator::store_bulk(global, shared, bytes);
}

template <int pending = 0>
void wait_for_bulk_stores() {
  emulator::wait_for_bulk_stores(pending);
}

inline void let_next_kernel_start() {}
using emulator::read_inputs_early;
using emulator::wait_for_previous_kernel;

inline unsigned greatest_in_warp(unsigned value) {
  for (int distance = 16; distance > 0; distance /= 2)
    value = max(value, shuffle_xor(value, distance));
  return value;
}
inline int sum_in_warp(int value) {
  for (int distance = 16; distance > 0; distance /= 2) value += shuffle_xor(value, distance);
  return value;
}

inline int count_bits(unsigned bits) { return __builtin_popcount(bits); }
inline unsigned lanes_where(bool condition) {
  return any_in_warp(condition) ? sum_in_warp(condition ? 1 << thread_index() % 32 : 0) : 0;
}
inline unsigned high_bits_of(double value) {
  return __builtin_bit_cast(unsigned long long, value) >> 32;
}
inline double double_from_bits(unsigned high, unsigned low) {
  return __builtin_bit_cast(double, static_cast<unsigned long long>(high) << 32 | low);
}

template <class T>
T* stepped(T* address, int stride) {
  return address + stride;
}

template <class Real>
Real rough_quotient(Real a, Real b) {
  return a / b;
}

template <class Real>
Real saturated(Real value) {
  return value > 0 ? (value < 1 ? value : 1) : 0;
}

template <class Real>
void sine_and_cosine_of_pi_times(Real angle, Real& sine, Real& cosine) {
  // Whole quarter turns come off first, so that they give exactly 0 and 1.
  const int quarters = static_cast<int>(rint(2 * angle));
  const long double rest = (angle - quarters / 2.0L) * 3.14159265358979323846264338328L;
  const long double values[] = {__builtin_sinl(rest), __builtin_cosl(rest), -__builtin_sinl(rest),
                                -__builtin_cosl(rest)};
  sine = static_cast<Real>(values[quarters & 3]);
  cosine = static_cast<Real>(values[(quarters + 1) & 3]);
}

inline void raise_to(double* global, double value) { *global = fmax(*global, value); }
inline void raise_to(float* global, float value) { *global = fmax(*global, value); }
inline void add_to(long long* global, long long value) { *global += value; }

inline int exchange(int* global, int value) {
  const int before = *global;
  *global = value;
  return before;
}

}  // namespace tilewise::device
