#include "cuda/runtime/staging/transfer.hpp"

#include <algorithm>
#include <atomic>
#include <bit>
#include <chrono>
#include <cstring>
#include <thread>

#include "core/cutting.hpp"
#include "core/errors.hpp"
#include "core/parallel.hpp"
#include "core/system/copy.hpp"

namespace tilewise::cuda {
namespace {

// About 100 µs over PCIe, which hides the driver calls that each piece needs.
constexpr std::int64_t least_piece_bytes = 4 << 20;

// Threads wait for each other after each piece, so each should have this much of a sent one.
constexpr std::int64_t sent_thread_bytes = 1 << 20;
constexpr std::int64_t max_sent_piece_bytes = 16 << 20;

// Results are mostly fresh memory, whose page faults take longer than the copy. Threads that touch
// one huge page all wait for the same fault, so a received piece has a page for each thread.
constexpr std::int64_t received_thread_bytes = 2 << 20;
constexpr std::int64_t max_received_piece_bytes = 32 << 20;

// About `wanted`, in whole huge pages.
std::int64_t piece_bytes_of(std::int64_t wanted, std::int64_t thread_bytes, std::int64_t most) {
  return std::clamp(
      round_up(std::min(wanted, thread_count() * thread_bytes), received_thread_bytes),
      least_piece_bytes, most);
}

// Threads that fall asleep during a transfer take longer to wake than to copy its bytes.
void wait_with_threads_awake(const Event& event) {
  using Clock = std::chrono::steady_clock;
  const auto latest = Clock::now() + std::chrono::milliseconds(2);
  const std::thread::id caller = std::this_thread::get_id();
  std::atomic<bool> is_done = false;
  constexpr double nanoseconds = 100'000;
  parallel_for(thread_count(), nanoseconds, [&](std::int64_t, std::int64_t) {
    if (std::this_thread::get_id() == caller && !is_done) {
      event.wait();
      is_done = true;
    }
    while (!is_done && Clock::now() < latest) std::this_thread::yield();
  });
  if (!is_done) event.wait();
}

Handle pin(std::int64_t bytes) {
  void* data = nullptr;
  const api::Status status = driver().cuMemHostAlloc(&data, bytes, 0);
  if (status == api::out_of_memory) {
    fail(Error::Kind::memory, "out of pinned host memory for copies to and from the GPU");
  }
  check(status, "pin host memory");
  return {data, driver().cuMemFreeHost};
}

void copy_on_threads(std::byte* to, const std::byte* from, std::int64_t bytes) {
  constexpr std::int64_t least_block = 64 << 10;
  constexpr double byte_nanoseconds = 0.125;
  const std::int64_t block = std::clamp(bytes / thread_count(), least_block, received_thread_bytes);
  parallel_for(divide_up(bytes, block), static_cast<double>(block) * byte_nanoseconds,
               [&](std::int64_t begin, std::int64_t end) {
                 const std::int64_t first = begin * block;
                 const std::int64_t count = std::min(end * block, bytes) - first;
                 if (bytes >= received_thread_bytes)
                   return os::copy_past_caches(to + first, from + first, count);
                 // Its reader finds a small result cached.
                 std::memcpy(to + first, from + first, count);
               });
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

Piece::~Piece() {
  try {
    transferred.wait();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a GPU that has failed copies nothing.
  }
}

void Piece::take(std::int64_t bytes) {
  transferred.wait();
  if (bytes <= capacity_) return;
  const auto capacity = static_cast<std::int64_t>(
      std::bit_ceil(static_cast<std::uint64_t>(std::max(bytes, least_piece_bytes))));
  memory_ = pin(capacity);
  capacity_ = capacity;
}

void Sender::send(void* device_data, const Source& source, api::Stream stream) {
  const std::int64_t bytes = source.bytes();
  const std::int64_t piece_bytes =
      piece_bytes_of(bytes / 3, sent_thread_bytes, max_sent_piece_bytes);
  for (std::int64_t done = 0; done < bytes; done += piece_bytes) {
    const std::int64_t count = std::min(piece_bytes, bytes - done);
    Piece& piece = pieces_[next_];
    next_ = (next_ + 1) % pieces_.size();
    piece.take(count);
    source.gather(piece.data(), done, count);
    check(driver().cuMemcpyHtoDAsync_v2(static_cast<std::byte*>(device_data) + done, piece.data(),
                                        count, stream),
          "copy from the host");
    piece.transferred.record(stream);
  }
}

Receiver::Receiver(Pieces& pieces, std::int64_t bytes)
    : pieces_(pieces),
      piece_bytes_(std::min(
          bytes, piece_bytes_of(bytes / 4, received_thread_bytes, max_received_piece_bytes))) {}

Piece& Receiver::piece_at(std::int64_t byte) const {
  return pieces_[byte / piece_bytes_ % pieces_.size()];
}

void Receiver::receive(void* host_data, void* device_data, std::int64_t bytes, api::Stream stream) {
  for (std::int64_t done = 0; done < bytes;) {
    if (queued_ - delivered_ == std::ssize(pieces_) * piece_bytes_) deliver_oldest();
    Piece& piece = piece_at(queued_);
    const std::int64_t filled = queued_ % piece_bytes_;
    if (filled == 0) piece.take(piece_bytes_);
    const std::int64_t count = std::min(piece_bytes_ - filled, bytes - done);
    check(driver().cuMemcpyDtoHAsync_v2(piece.data() + filled,
                                        static_cast<std::byte*>(device_data) + done, count, stream),
          "copy to the host");
    piece.transferred.record(stream);
    std::byte* const target = static_cast<std::byte*>(host_data) + done;
    if (filled == 0 || targets_.back().start + targets_.back().bytes != target)
      targets_.push_back({target, 0});
    targets_.back().bytes += count;
    queued_ += count;
    done += count;
  }
}

void Receiver::deliver_oldest() {
  const Piece& piece = piece_at(delivered_);
  const std::int64_t count = std::min(piece_bytes_, queued_ - delivered_);
  if (count < received_thread_bytes) {
    piece.transferred.wait();
  } else {
    wait_with_threads_awake(piece.transferred);
  }
  for (std::int64_t done = 0; done < count; targets_.pop_front()) {
    copy_on_threads(targets_.front().start, piece.data() + done, targets_.front().bytes);
    done += targets_.front().bytes;
  }
  delivered_ += count;
}

void Receiver::finish() {
  while (delivered_ < queued_) deliver_oldest();
}

}  // namespace tilewise::cuda
