#include "cuda/runtime/link.hpp"

#include <algorithm>
#include <mutex>
#include <utility>

#include "core/errors.hpp"
#include "cuda/runtime/card.hpp"
#include "cuda/runtime/launch.hpp"

namespace tilewise::cuda {
namespace {

// About 100 µs over PCIe, which hides the driver calls that each piece needs.
constexpr std::int64_t piece_bytes = 4 << 20;

Handle create_stream() {
  api::Stream stream = nullptr;
  check(driver().cuStreamCreate(&stream, api::stream_non_blocking), "create a stream");
  return {stream, driver().cuStreamDestroy_v2};
}

Handle pin_piece() {
  void* data = nullptr;
  const api::Status status = driver().cuMemHostAlloc(&data, piece_bytes, 0);
  if (status == api::out_of_memory) {
    fail(Error::Kind::memory, "out of pinned host memory for copies to and from the GPU");
  }
  check(status, "pin host memory");
  return {data, driver().cuMemFreeHost};
}

// Bounds the memory that stays pinned after many threads have called at once.
struct IdleLinks {
  struct Place {
    int device = 0;
    std::unique_ptr<Link> link;
  };

  std::mutex mutex;
  std::array<Place, 8> places;
};

IdleLinks& idle_links() {
  static auto& links = *new IdleLinks;  // Never destroyed: at exit the driver may be gone.
  return links;
}

}  // namespace

Event::Event() {
  api::Event event = nullptr;
  check(driver().cuEventCreate(&event, api::event_disable_timing), "create an event");
  event_ = {event, driver().cuEventDestroy_v2};
}

void Event::record(api::Stream stream) const {
  check(driver().cuEventRecord(event_.get(), stream), "order its work");
}

void Event::hold_back(api::Stream stream) const {
  check(driver().cuStreamWaitEvent(stream, event_.get(), 0), "order its work");
}

void Event::wait() const { check(driver().cuEventSynchronize(event_.get()), "finish its work"); }

PinnedRing::~PinnedRing() {
  try {
    abandon();
    finish();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a GPU that has failed copies nothing.
  }
}

PinnedRing::Piece& PinnedRing::take_oldest() {
  Piece& piece = pieces_[oldest_];
  oldest_ = (oldest_ + 1) % pieces_.size();
  piece.transferred.wait();
  if (void* destination = std::exchange(piece.destination, nullptr)) {
    dense_source(piece.memory.get(), piece.bytes).gather(destination, 0, piece.bytes);
  }
  return piece;
}

PinnedRing::Piece& PinnedRing::take_free() {
  Piece& piece = take_oldest();
  if (!piece.memory) piece.memory = pin_piece();
  return piece;
}

void PinnedRing::send(void* device_data, const Source& source, api::Stream stream) {
  const std::int64_t bytes = source.bytes();
  for (std::int64_t done = 0; done < bytes; done += piece_bytes) {
    const std::int64_t count = std::min(piece_bytes, bytes - done);
    const Piece& piece = take_free();
    source.gather(piece.memory.get(), done, count);
    check(driver().cuMemcpyHtoDAsync_v2(static_cast<std::byte*>(device_data) + done,
                                        piece.memory.get(), count, stream),
          "copy from the host");
    piece.transferred.record(stream);
  }
}

void PinnedRing::receive(void* host_data, void* device_data, std::int64_t bytes,
                         api::Stream stream) {
  for (std::int64_t done = 0; done < bytes; done += piece_bytes) {
    Piece& piece = take_free();
    piece.bytes = std::min(piece_bytes, bytes - done);
    check(driver().cuMemcpyDtoHAsync_v2(
              piece.memory.get(), static_cast<std::byte*>(device_data) + done, piece.bytes, stream),
          "copy to the host");
    piece.transferred.record(stream);
    piece.destination = static_cast<std::byte*>(host_data) + done;
  }
}

void PinnedRing::finish() {
  for (std::size_t i = 0; i < pieces_.size(); ++i) take_oldest();
  oldest_ = 0;  // So that small calls only ever pin the first piece.
}

void PinnedRing::abandon() {
  for (Piece& piece : pieces_) piece.destination = nullptr;
}

Link::Link() : upload_stream(create_stream()), download_stream(create_stream()) {}

BorrowedLink::BorrowedLink(int device) : device_(device) {
  {
    const std::scoped_lock lock(idle_links().mutex);
    for (IdleLinks::Place& place : idle_links().places) {
      if (!link_ && place.device == device) link_ = std::move(place.link);
    }
  }
  if (!link_) link_ = std::make_unique<Link>();
}

BorrowedLink::~BorrowedLink() {
  const std::scoped_lock lock(idle_links().mutex);
  for (IdleLinks::Place& place : idle_links().places) {
    if (link_ && !place.link) place = {.device = device_, .link = std::move(link_)};
  }
}

void refuse_capture(api::Stream stream) {
  if (is_capturing(stream)) {
    fail_value(
        "a CUDA graph cannot capture copies of host arrays; move them to the GPU first (up to 2 KB "
        "of masks, weights or matrices may stay on the host)");
  }
}

void upload(void* device_data, const void* host_data, std::size_t bytes, const Queue& queue) {
  const ContextScope scope(card(queue.device));
  const OutsideCapture outside_capture;
  refuse_capture(queue.stream);
  const BorrowedLink link(queue.device);
  link->outgoing.send(device_data, dense_source(host_data, static_cast<std::int64_t>(bytes)),
                      queue.stream);
}

}  // namespace tilewise::cuda
