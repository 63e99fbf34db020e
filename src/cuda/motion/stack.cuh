// The weighted mean of warped frames. A thread takes one pixel through the frames, and a warp is 32
// columns of a row. If the block's tile has fewer rows than it has warps, those share the frames.
#pragma once

#include "cuda/motion/parameters.hpp"
#include "cuda/sample/interpolate.cuh"

namespace tilewise::device {

constexpr StackShape shape = TILEWISE_CONSTANTS;
using Real = TypeOf<shape.real>;
using Blender = Interpolator<shape>;

// NaN if it reaches outside.
TILEWISE_DEVICE Real sample_of(const Reader<shape.images>& reader,
                               const TypeOf<shape.images.type>* frame, const NudgedPoint& point,
                               const Point<int>& size) {
  constexpr int taps = Blender::taps;
  if (!is_near(point)) return not_a_number<Real>();
  const Point<typename Blender::Span> spans = Blender::spans_at(point);
  const Point<int> first{spans.x.first, spans.y.first};
  if (first.x >= 0 && first.y >= 0 && first.x <= size.x - taps && first.y <= size.y - taps) {
    const auto* corner = frame + reader.offset(first.y, first.x);
    return Blender::blend(spans.x, spans.y,
                          [&](int i, int j) { return convert<Real>(corner[reader.offset(i, j)]); });
  }
  return Blender::template sample<true>(point, size.y, size.x, not_a_number<Real>(), [&](int y) {
    return [&, y](int x) { return convert<Real>(frame[reader.offset(y, x)]); };
  });
}

TILEWISE_DEVICE void stack_tile(const StackArguments& arguments, const void* host_bytes) {
  const auto [tile_row, tile_col] = divide(block_index(), arguments.tiles_across);
  const auto [item, tile] = divide(tile_row, arguments.tiles_down);
  const int warp = thread_index() / warp_size;
  const int sharers = StackShape::warps / arguments.tile_rows;
  const Point<int> pixel{tile_col * warp_size + thread_index() % warp_size,
                         tile * arguments.tile_rows + warp / sharers};
  const bool is_live = pixel.x < arguments.cols && pixel.y < arguments.rows;

  const Reader<shape.images> images(arguments.images);
  const Reader<shape.weights> weights(arguments.small, host_bytes);
  const auto* const frames = images.item(item);
  const auto* const own_weights = weights.item(item);
  const Warp* const warps = arguments.warps + item * arguments.frames;
  const Point<double> place{1.0 * pixel.x, 1.0 * pixel.y};
  portable::Mean mean;
  TILEWISE_UNROLL_BY(1)
  for (int k = warp % sharers; is_live && k < arguments.frames; k += sharers) {
    const auto weight = convert<double>(own_weights[weights.offset(0, k)]);
    const Real sample =
        sample_of(images, frames + k * images.plane_stride(),
                  position_of(warps[k], place.x, place.y), {arguments.cols, arguments.rows});
    if (sample == sample && weight != 0) mean.add(sample, weight);
  }

  auto* const parts = shared_at<portable::Mean>(0) + thread_index();
  *parts = mean;
  sync_block();
  if (!is_live || warp % sharers != 0) return;
  for (int i = 1; i < sharers; ++i) {
    mean.sum += parts[i * warp_size].sum;
    mean.weights += parts[i * warp_size].weights;
  }
  static_cast<Real*>(
      arguments.result)[(Long{item} * arguments.rows + pixel.y) * arguments.cols + pixel.x] =
      static_cast<Real>(mean.sum / mean.weights);
}

}  // namespace tilewise::device

using namespace tilewise;
using namespace tilewise::device;

TILEWISE_KERNEL(shape.bounds.threads, shape.bounds.resident_blocks)
stack(TILEWISE_PARAMETER StackArguments arguments,
      TILEWISE_PARAMETER HostBytes<shape.weights.in_parameters> host) {
  stack_tile(arguments, host.data());
}
