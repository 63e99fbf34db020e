// Copies between pageable host memory and a GPU. The driver's own copies of such memory are several
// times slower than those of pinned memory, so ours pass through rings of pinned pieces: while the
// GPU transfers one piece, the host's threads fill or empty another.
//
// Everything here needs the GPU's context to be current, and an OutsideCapture.
#pragma once

#include <array>
#include <cstdint>
#include <memory>

#include "cuda/runtime/driver.hpp"
#include "cuda/runtime/packing.hpp"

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

// A ring serves one direction.
class PinnedRing {
 public:
  PinnedRing() = default;
  ~PinnedRing();
  PinnedRing(const PinnedRing&) = delete;
  PinnedRing& operator=(const PinnedRing&) = delete;

  // The source has been read when this returns.
  void send(void* device_data, const Source& source, api::Stream stream);

  // The last pieces reach `host_data` only during later calls, or during `finish`.
  void receive(void* host_data, void* device_data, std::int64_t bytes, api::Stream stream);
  void finish();

  // Forgets the pieces that have not reached the host.
  void abandon();

 private:
  struct Piece {
    Handle memory;  // Pinned when first used, since pinning is slow.
    Event transferred;
    void* destination = nullptr;  // Of received bytes that are still here.
    std::int64_t bytes = 0;
  };

  // Waits for the oldest piece, and delivers what it holds.
  Piece& take_oldest();
  Piece& take_free();

  std::array<Piece, 4> pieces_;
  std::size_t oldest_ = 0;
};

// What one caller at a time needs to keep both directions busy.
struct Link {
  static constexpr int depth = 2;  // Chunks that may be on the GPU at once.

  Link();

  Handle upload_stream;
  Handle download_stream;
  PinnedRing outgoing;
  PinnedRing incoming;
  Event uploaded;
  std::array<Event, depth> computed;
  std::array<Event, depth> downloaded;
};

// Borrows an idle link of that GPU, or makes one.
class BorrowedLink {
 public:
  explicit BorrowedLink(int device);
  ~BorrowedLink();
  BorrowedLink(const BorrowedLink&) = delete;
  BorrowedLink& operator=(const BorrowedLink&) = delete;

  Link* operator->() const { return link_.get(); }

 private:
  int device_;
  std::unique_ptr<Link> link_;
};

// A graph would replay a copy from a piece that has long been reused, so this throws while the
// stream is being captured.
void refuse_capture(api::Stream stream);

}  // namespace tilewise::cuda
