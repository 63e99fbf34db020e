// Writing results that are too large to stay in the cache. Included once for each target.
#if defined(TILEWISE_CPU_WRITER_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TILEWISE_CPU_WRITER_INL
#undef TILEWISE_CPU_WRITER_INL
#else
#define TILEWISE_CPU_WRITER_INL
#endif

#include <hwy/cache_control.h>
#include <hwy/highway.h>

#include <algorithm>
#include <cstdint>
#include <type_traits>

#include "core/problem.hpp"
#include "cpu/runtime/blocks.hpp"
#include "cpu/runtime/scratch.hpp"
#include "cpu/simd/row_ends-inl.hpp"
#include "cpu/simd/widen-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tilewise::cpu::HWY_NAMESPACE {

// An ordinary store on x86 first reads the line that it replaces. Streaming stores do not, and
// wrote 25 GB/s in place of 10 on one Ice Lake core, but they leave nothing in the cache.
inline bool is_worth_streaming(const Batch& batch, const Result& result) {
  constexpr std::int64_t min_bytes = std::int64_t{8} << 20;
  return HWY_ARCH_X86 && full_lanes<float> > 1 &&
         batch.count() * result.item_size() * size_of(result.dtype) >= min_bytes;
}

// Gives a kernel the places to write runs of the result to. If the result is streamed, or is int64
// where T is int32, those are in a buffer that moves on in whole cache lines.
template <class T>
class Writer {
 public:
  Writer(const Batch& batch, const Result& result, std::int64_t max_run)
      : result_(result),
        streaming_(is_worth_streaming(batch, result)),
        buffered_(streaming_ || size_of(result.dtype) != sizeof(T)),
        buffer_(batch_elements + max_run + full_lanes<T>) {}

  ~Writer() {
    move_on(true);
    if (streaming_) hwy::FlushStream();
  }

  Writer(const Writer&) = delete;
  Writer& operator=(const Writer&) = delete;

  // Where to put `count` elements of the result from `first` on, before the next call.
  HWY_INLINE T* run(std::int64_t first, std::int64_t count) {
    if (!buffered_) return static_cast<T*>(result_.data) + first;
    if (first != first_ + count_) {
      move_on(true);
      first_ = first;
      // The lines at the two ends are shared with other runs, so they are read after all.
      prefetch(result_.data, first * size_of(result_.dtype));
      prefetch(result_.data, (first + count - 1) * size_of(result_.dtype));
    } else if (count_ >= batch_elements) {
      move_on(false);
    }
    count_ += count;
    return &buffer_[count_ - count];
  }

 private:
  static constexpr std::int64_t batch_elements = 1024 / sizeof(T);

  HWY_NOINLINE void move_on(bool all) {
    if constexpr (std::is_same_v<T, std::int32_t>) {
      if (result_.dtype == DType::int64)
        return move_to(static_cast<std::int64_t*>(result_.data), all);
    }
    move_to(static_cast<T*>(result_.data), all);
  }

  template <class Out>
  HWY_INLINE void move_to(Out* result, bool all) {
    const hn::ScalableTag<Out> d;
    constexpr std::int64_t line = cache_line_bytes / sizeof(Out);
    const T* from = buffer_.data();
    Out* to = result + first_;
    const auto copy = [&](std::int64_t begin, std::int64_t end) HWY_ATTR {
      for (std::int64_t i = begin; i < end; i += full_lanes<Out>) {
        store_at_most(load_widened(d, from + i), d, to + i, end - i);
      }
    };
    const auto to_line = -reinterpret_cast<std::uintptr_t>(to) % cache_line_bytes / sizeof(Out);
    const std::int64_t head = streaming_ ? std::min<std::int64_t>(to_line, count_) : count_;
    std::int64_t done = head + (count_ - head) / line * line;
    copy(0, head);
    for (std::int64_t i = head; i < done; i += full_lanes<Out>) {
      hn::Stream(load_widened(d, from + i), d, to + i);
    }
    if (all) {
      copy(done, count_);
      done = count_;
    }
    first_ += done;
    count_ -= done;
    for (std::int64_t i = 0; i < count_; i += full_lanes<T>) {
      hn::Store(hn::LoadU(hn::ScalableTag<T>(), from + done + i), hn::ScalableTag<T>(),
                &buffer_[i]);
    }
  }

  const Result& result_;
  bool streaming_;
  bool buffered_;
  Scratch<T> buffer_;
  std::int64_t first_ = 0;
  std::int64_t count_ = 0;
};

}  // namespace tilewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
