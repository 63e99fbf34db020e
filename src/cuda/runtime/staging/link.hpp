// The streams and pinned memory that calls borrow for their transfers, on the terms of
// transfer.hpp.
#pragma once

#include <array>
#include <memory>

#include "cuda/runtime/staging/transfer.hpp"

namespace tilewise::cuda {

// What one caller at a time needs to keep both directions busy.
struct Link {
  static constexpr int depth = 2;  // Chunks that may be on the GPU at once.

  Link();

  Handle upload_stream;
  Handle download_stream;
  Sender outgoing;
  Receiver::Pieces incoming;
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
