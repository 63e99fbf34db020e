#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace tilewise::os {

// For bytes that no core will read soon. Ordinary stores first read each line, and leave it in a
// cache from which the GPU fetches slowly: an upload took 1.6 times as long. `memcpy` does this
// itself only for far more than a thread's share.
inline void copy_past_caches(std::byte* to, const std::byte* from, std::int64_t bytes) {
  std::int64_t done = 0;
#ifdef __SSE2__
  constexpr std::int64_t least_bytes = 4096;
  constexpr std::int64_t step = sizeof(__m128i);
  if (bytes >= least_bytes) {
    done = static_cast<std::int64_t>(-reinterpret_cast<std::uintptr_t>(to) % step);
    std::memcpy(to, from, done);
    for (; done + step <= bytes; done += step) {
      _mm_stream_si128(reinterpret_cast<__m128i*>(to + done),
                       _mm_loadu_si128(reinterpret_cast<const __m128i*>(from + done)));
    }
    _mm_sfence();
  }
#endif
  std::memcpy(to + done, from + done, bytes - done);
}

}  // namespace tilewise::os
