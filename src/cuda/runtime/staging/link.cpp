#include "cuda/runtime/staging/link.hpp"

#include <mutex>
#include <utility>

#include "core/errors.hpp"
#include "cuda/runtime/card.hpp"
#include "cuda/runtime/launch.hpp"

namespace tilewise::cuda {
namespace {

Handle create_stream() {
  api::Stream stream = nullptr;
  check(driver().cuStreamCreate(&stream, api::stream_non_blocking), "create a stream");
  return {stream, driver().cuStreamDestroy_v2};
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
