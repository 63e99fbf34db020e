#pragma once

#include <functional>
#include <optional>

#include "tilewise/array.hpp"
#include "tilewise/view.hpp"

namespace tilewise {

/// Makes an array of the given shape and type on the given device.
using Allocator = std::function<Array(const Dims& shape, DType dtype, Device device)>;

/// The settings that every operation takes: what it returns, and where it runs.
struct Context {
  /// The result's type. By default the images decide: float64 if one of them is float64 or an
  /// integer of 32 bits or more, else float32.
  ///
  /// uint8, uint16, int16, float16 and bfloat16 are computed in the default, and then rounded half
  /// to even. The integers saturate, and NaN becomes 0. `nearest` also keeps any type that the
  /// images have. For all these an `out` of the type is enough. `box_sum` of integers also gives
  /// int32 or int64.
  std::optional<DType> dtype{};

  /// Where to write the result, which the returned Array then views without owning it. It has the
  /// result's shape and type, lies where the images do, and overlaps no input.
  std::optional<View> out{};

  /// Work runs where the images are. Name a GPU here to send host arrays through it in chunks;
  /// the result comes back to the host.
  std::optional<Device> device{};

  /// The `cudaStream_t` that orders work on GPU arrays. Such calls return without waiting.
  void* stream = nullptr;

  /// Allocates results, with any strides, in place of the library's own allocator.
  Allocator allocate_result{};

  /// Allocates dense temporary GPU arrays, aligned to 16 bytes. The library lets go of them while
  /// their work is still queued, so the memory must be reused only in the order of `stream`.
  Allocator allocate_scratch{};

  /// Called on the calling thread about every 50 ms while a call on host arrays lasts. An exception
  /// from it ends the call, nested in an Error, and may leave `out` partly written.
  std::function<void()> poll{};

  /// Only checks the arguments, and gives results that have their shapes and types but no memory.
  bool shapes_only = false;

  /// The axis of the first input that holds its colours; a negative one counts from the end. The
  /// other inputs broadcast against the batch without it, and the result has it in the same place.
  std::optional<int> channel_axis{};
};

}  // namespace tilewise
