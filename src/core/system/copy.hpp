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
  constexpr std::int64_t page = 4096;
  constexpr std::int64_t line = 64;
  constexpr std::int64_t step = sizeof(__m128i);
  if (bytes >= page) {
    done = static_cast<std::int64_t>(-reinterpret_cast<std::uintptr_t>(to) % line);
    std::memcpy(to, from, done);
    const auto stream = [&](std::int64_t at) {
      _mm_stream_si128(reinterpret_cast<__m128i*>(to + at),
                       _mm_loadu_si128(reinterpret_cast<const __m128i*>(from + at)));
    };
    // A processor fetches ahead within each page, so a line of four pages in turn is quicker.
    for (; done + 4 * page <= bytes; done += 4 * page) {
      for (std::int64_t first = done; first < done + page; first += line) {
        for (std::int64_t at = first; at < first + 4 * page; at += page) {
          _mm_prefetch(reinterpret_cast<const char*>(from + at) + 4 * line, _MM_HINT_T0);
          for (std::int64_t i = 0; i < line; i += step) stream(at + i);
        }
      }
    }
    for (; done + step <= bytes; done += step) stream(done);
    _mm_sfence();
  }
#endif
  std::memcpy(to + done, from + done, bytes - done);
}

}  // namespace tilewise::os
