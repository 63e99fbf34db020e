// Copies between pageable host memory and a GPU. The driver's own copies of such memory are several
// times slower than those of pinned memory, so ours pass through pinned pieces that take turns:
// while the GPU transfers one, the host's threads fill or empty another.
//
// Everything here needs the GPU's context to be current, and an OutsideCapture.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>

#include "cuda/runtime/driver.hpp"
#include "cuda/runtime/staging/packing.hpp"

namespace tilewise::cuda {

// One of the driver's objects, with the function that destroys it.
using Handle = std::shared_ptr<void>;

class Event {
 public:
  Event();

  void record(api::Stream stream) const;

  // Both wait for the work before the latest `record`, if there was one.
  void hold_back(api::Stream stream) const;
  void wait() const;

 private:
  Handle event_;
};

// Pinned memory, which is kept from call to call, since pinning is slow.
class Piece {
 public:
  Piece() = default;
  ~Piece();
  Piece(const Piece&) = delete;
  Piece& operator=(const Piece&) = delete;

  // Waits for the piece's transfers, and makes room for that many bytes.
  void take(std::int64_t bytes);

  [[nodiscard]] std::byte* data() const { return static_cast<std::byte*>(memory_.get()); }

  Event transferred;

 private:
  Handle memory_;
  std::int64_t capacity_ = 0;
};

class Sender {
 public:
  // The source has been read when this returns.
  void send(void* device_data, const Source& source, api::Stream stream);

  // Once the stream has finished. Small calls then only ever pin the first piece.
  void rewind() { next_ = 0; }

 private:
  std::array<Piece, 4> pieces_;
  std::size_t next_ = 0;
};

// Brings so many bytes to the host in all. Small transfers share a piece.
class Receiver {
 public:
  using Pieces = std::array<Piece, 2>;

  Receiver(Pieces& pieces, std::int64_t bytes);

  // The last of these bytes reach the host only during later calls, or during `finish`.
  void receive(void* host_data, void* device_data, std::int64_t bytes, api::Stream stream);
  void finish();

 private:
  struct Run {
    std::byte* start;
    std::int64_t bytes;
  };

  [[nodiscard]] Piece& piece_at(std::int64_t byte) const;
  void deliver_oldest();

  Pieces& pieces_;
  std::deque<Run> targets_;  // Of the bytes that are queued but not delivered. None spans pieces.
  std::int64_t piece_bytes_;
  std::int64_t queued_ = 0;
  std::int64_t delivered_ = 0;
};

}  // namespace tilewise::cuda
