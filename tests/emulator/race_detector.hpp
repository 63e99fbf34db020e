// Finds accesses to shared memory that no barrier orders, whichever thread happens to run first.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

namespace emulator {

inline constexpr int warp_size = 32;
inline constexpr int max_threads = 1024;

class RaceDetector {
 public:
  enum class Conflict : std::uint8_t { none, with_read, with_write };

  explicit RaceDetector(int shared_bytes) : cells_(shared_bytes) {}

  void block_barrier() { block_barrier_ = ++now_; }
  void warp_barrier(int warp) { warp_barriers_[warp] = ++now_; }
  void publish(int thread) { publications_[thread] = ++now_; }

  Conflict read(int thread, int offset, int bytes) {
    for (int i = offset; i < offset + bytes; ++i) {
      Cell& cell = cells_[i];
      if (!precedes(cell.write, thread)) return Conflict::with_write;
      Access access = by(thread);
      if (!precedes(cell.read, thread)) {
        access.thread = several;
        if (cell.read.warp != access.warp) access.warp = several;
      }
      cell.read = access;
    }
    return Conflict::none;
  }

  Conflict write(int thread, int offset, int bytes) {
    Conflict conflict = Conflict::none;
    for (int i = offset; i < offset + bytes; ++i) {
      Cell& cell = cells_[i];
      if (!precedes(cell.read, thread)) return Conflict::with_read;
      if (!precedes(cell.write, thread)) conflict = Conflict::with_write;
      cell.write = by(thread);
    }
    return conflict;
  }

  // Whether the writers of these bytes have since made them visible to bulk stores.
  [[nodiscard]] bool is_published(int offset, int bytes) const {
    for (int i = offset; i < offset + bytes; ++i) {
      const Access& write = cells_[i].write;
      if (write.time != 0 && write.time >= publications_[write.thread]) return false;
    }
    return true;
  }

 private:
  static constexpr std::int16_t several = -1;

  // The latest access, or several reads that no barrier separates.
  struct Access {
    std::uint32_t time = 0;
    std::int16_t thread = 0;
    std::int16_t warp = 0;
  };

  struct Cell {
    Access write;
    Access read;
  };

  [[nodiscard]] Access by(int thread) const {
    return {.time = now_,
            .thread = static_cast<std::int16_t>(thread),
            .warp = static_cast<std::int16_t>(thread / warp_size)};
  }

  [[nodiscard]] bool precedes(const Access& access, int thread) const {
    return access.time < block_barrier_ || access.thread == thread ||
           (access.warp == thread / warp_size && access.time < warp_barriers_[access.warp]);
  }

  std::vector<Cell> cells_;  // One a byte.
  std::uint32_t now_ = 0;
  std::uint32_t block_barrier_ = 0;
  std::array<std::uint32_t, max_threads / warp_size> warp_barriers_{};
  std::array<std::uint32_t, max_threads> publications_{};
};

}  // namespace emulator
