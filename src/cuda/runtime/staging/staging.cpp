// Sends host arrays through a GPU. Three streams take each chunk in turn: one uploads it, the
// caller's computes it and one downloads it, so neighbouring chunks overlap.
#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <span>
#include <string_view>
#include <vector>

#include "core/cutting.hpp"
#include "core/errors.hpp"
#include "core/interrupt.hpp"
#include "cuda/runtime/card.hpp"
#include "cuda/runtime/runtime.hpp"
#include "cuda/runtime/staging/chunks.hpp"
#include "cuda/runtime/staging/link.hpp"

namespace tilewise::cuda {
namespace {

// Each chunk costs the host some calls, but nothing overlaps the first upload or the last download.
std::int64_t best_chunk_bytes(const Arrays& arrays) {
  return std::clamp<std::int64_t>(staged_bytes(arrays) / 6, 16 << 20, 64 << 20);
}

// The most device memory that a call holds, unless one item needs more. It does not follow the free
// memory, since the chunks decide the plans and the same call must give the same bits.
std::int64_t memory_cap() {
  const char* variable = std::getenv("TILEWISE_STAGING_BYTES");
  const std::string_view text = variable != nullptr ? variable : "";
  if (text.empty()) return std::int64_t{512} << 20;
  std::int64_t bytes = 0;
  const char* end = variable + text.size();
  if (std::from_chars(variable, end, bytes).ptr != end || bytes < 1) {
    fail_value("the variable TILEWISE_STAGING_BYTES is '{}'; it must be a number of bytes", text);
  }
  return bytes;
}

// Whether an input is best sent once and whole, because several items read the same part of it.
bool stays_on_gpu(const Batch& batch, const Operand& input, std::int64_t max_bytes) {
  const auto shared_axes = std::ranges::count(std::span(input.batch_strides).first(batch.rank), 0);
  return shared_axes == batch.rank ||
         (shared_axes > 0 && Packing(batch, input).source.bytes() <= max_bytes);
}

class Pipeline {
 public:
  explicit Pipeline(const Queue& queue) : queue_(queue), link_(queue.device) {}
  Pipeline(const Pipeline&) = delete;
  Pipeline& operator=(const Pipeline&) = delete;

  // After an exception too, nothing may still use the memory that is let go of next.
  ~Pipeline() {
    for (const api::Stream stream : {upload_stream(), queue_.stream, download_stream()}) {
      driver().cuStreamSynchronize(stream);
    }
    link_->outgoing.rewind();
  }

  // A quarter of the cap goes to each input that stays, and to each of the two chunks in flight.
  void run(Arrays arrays, std::int64_t cap, const Work& work) {
    for (Operand& input : std::span(arrays.inputs).first(arrays.input_count)) {
      if (!input.on_host || !stays_on_gpu(arrays.batch, input, cap / 4)) continue;
      const Packing packing(arrays.batch, input);
      void* data = allocate_buffer(packing.source.bytes());
      link_->outgoing.send(data, packing.source, upload_stream());
      input = packing.at(data);
    }
    const Chunks chunks(arrays, std::min(best_chunk_bytes(arrays), cap / 4));
    const bool has_room = held_bytes_ + Link::depth * staged_bytes(chunks[0]) <= cap;
    const int depth = chunks.count() > 1 && has_room ? Link::depth : 1;
    allocate_slots(chunks[0], depth);
    Receiver receiver(link_->incoming, received_bytes(arrays));
    for (std::int64_t i = 0; i < chunks.count(); ++i) {
      stop_if_interrupted();
      queue_chunk(chunks[i], static_cast<int>(i % depth), work, receiver);
    }
    receiver.finish();
  }

 private:
  // An input's buffers on the GPU. They take turns only when the chunk's part of it changes.
  struct InputSlots {
    std::vector<void*> buffers;  // The latest is in front.
    Source latest;
  };

  [[nodiscard]] api::Stream upload_stream() const { return link_->upload_stream.get(); }
  [[nodiscard]] api::Stream download_stream() const { return link_->download_stream.get(); }

  void* allocate_buffer(std::int64_t bytes) {
    memory_.push_back(allocate_scratch(bytes, queue_));
    held_bytes_ += bytes;
    // Scratch is ours only from this point of the caller's stream on.
    link_->uploaded.record(queue_.stream);
    link_->uploaded.hold_back(upload_stream());
    return memory_.back().get();
  }

  void allocate_slots(const Arrays& largest, int depth) {
    for (int slot = 0; slot < depth; ++slot) {
      for (int i = 0; i < largest.result_count; ++i) {
        results_[slot][i] = allocate_buffer(result_bytes(largest.batch, largest.results[i]));
      }
      for (int i = 0; i < largest.input_count; ++i) {
        if (!largest.inputs[i].on_host) continue;
        const Packing packing(largest.batch, largest.inputs[i]);
        inputs_[i].buffers.push_back(allocate_buffer(packing.source.bytes()));
      }
    }
  }

  Operand send(const Batch& batch, const Operand& input, InputSlots& slots) const {
    const Packing packing(batch, input);
    if (packing.source != slots.latest) {
      std::ranges::rotate(slots.buffers, slots.buffers.begin() + 1);
      link_->outgoing.send(slots.buffers.front(), packing.source, upload_stream());
      slots.latest = packing.source;
    }
    return packing.at(slots.buffers.front());
  }

  void queue_chunk(Arrays chunk, int slot, const Work& work, Receiver& receiver) {
    link_->computed[slot].hold_back(upload_stream());
    for (int i = 0; i < chunk.input_count; ++i) {
      if (chunk.inputs[i].on_host) chunk.inputs[i] = send(chunk.batch, chunk.inputs[i], inputs_[i]);
    }
    link_->uploaded.record(upload_stream());

    link_->uploaded.hold_back(queue_.stream);
    link_->downloaded[slot].hold_back(queue_.stream);
    const auto on_host = chunk.results;
    for (int i = 0; i < chunk.result_count; ++i) chunk.results[i].data = results_[slot][i];
    compile_together(queue_, [&](const Queue& queue) { work(chunk, queue); });
    link_->computed[slot].record(queue_.stream);

    link_->computed[slot].hold_back(download_stream());
    for (int i = 0; i < chunk.result_count; ++i) {
      receiver.receive(on_host[i].data, results_[slot][i], result_bytes(chunk.batch, on_host[i]),
                       download_stream());
    }
    link_->downloaded[slot].record(download_stream());
  }

  Queue queue_;
  BorrowedLink link_;
  std::vector<std::shared_ptr<void>> memory_;
  std::int64_t held_bytes_ = 0;
  std::array<InputSlots, Arrays::max_inputs> inputs_;
  std::array<std::array<void*, Arrays::max_results>, Link::depth> results_{};
};

}  // namespace

void run_staged(const Arrays& arrays, const Queue& queue, const Work& work) {
  const ContextScope scope(card(queue.device));
  const OutsideCapture outside_capture;
  refuse_capture(queue.stream);
  Pipeline(queue).run(arrays, memory_cap(), work);
  // The pool returns what it does not keep to the driver only at a synchronisation.
  check(driver().cuStreamSynchronize(queue.stream), "finish its work");
}

}  // namespace tilewise::cuda
