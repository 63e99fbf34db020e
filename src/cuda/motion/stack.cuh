// The weighted mean of warped frames. A thread takes a few pixels of one column through the frames,
// and a warp has 32 columns. If the block's tile is too low for all its warps, they share the
// frames.
#pragma once

#include "cuda/motion/parameters.hpp"
#include "cuda/sample/interpolate.cuh"

namespace tilewise::device {

constexpr StackShape shape = TILEWISE_CONSTANTS;
using Real = TypeOf<shape.real>;
using Blender = Interpolator<shape>;
using Spans = Point<Blender::Span>;
constexpr int thread_rows = StackShape::thread_rows;

// Its samples are NaN if they reach outside it.
struct StackedFrame {
  Reader<shape.images> reader;
  const TypeOf<shape.images.type>* first;
  Point<int> size;

  TILEWISE_DEVICE void sample(const Warp& warp, const Point<double>& top,
                              Real (&samples)[thread_rows]) const {
    const auto point = [&](int row) { return position_of(warp, top.x, top.y + row); };
    const Spans spans = Blender::spans_at(is_near(point(0)) ? point(0) : far());
    // Under a translation the compiler finds that these share most of their taps and sums.
    if (warp.matrix.x.per_y == 0 && warp.matrix.y.per_y == 1 && holds(spans, thread_rows)) {
      TILEWISE_UNROLL
      for (int row = 0; row < thread_rows; ++row) samples[row] = blend(spans, row);
      return;
    }
    Spans all[thread_rows];
    bool is_inside = true;
    TILEWISE_UNROLL
    for (int row = 0; row < thread_rows; ++row) {
      all[row] = Blender::spans_at(is_near(point(row)) ? point(row) : far());
      is_inside &= holds(all[row], 1);
    }
    if (is_inside) {
      TILEWISE_UNROLL
      for (int row = 0; row < thread_rows; ++row) samples[row] = blend(all[row], 0);
      return;
    }
    TILEWISE_UNROLL
    for (int row = 0; row < thread_rows; ++row) samples[row] = blend_at_rim(all[row]);
  }

 private:
  TILEWISE_DEVICE static NudgedPoint far() { return {{-far_away / 2, -far_away / 2}, {}}; }

  TILEWISE_DEVICE bool holds(const Spans& spans, int rows) const {
    return spans.x.first >= 0 && spans.x.first + Blender::taps <= size.x && spans.y.first >= 0 &&
           spans.y.first + Blender::taps + rows - 1 <= size.y;
  }

  TILEWISE_DEVICE Real blend(const Spans& spans, int down) const {
    const auto* corner = first + reader.offset(spans.y.first, spans.x.first);
    return Blender::blend(spans.x, spans.y, [&](int i, int j) {
      return convert<Real>(corner[reader.offset(down + i, j)]);
    });
  }

  TILEWISE_DEVICE Real blend_at_rim(const Spans& spans) const {
    if (Blender::is_all_fill(spans.x, spans.y, size.y, size.x)) return not_a_number<Real>();
    return Blender::blend(spans.x, spans.y, [&](int i, int j) {
      const Point<int> tap{spans.x.first + j, spans.y.first + i};
      return is_inside(tap.x, size.x) && is_inside(tap.y, size.y)
                 ? convert<Real>(first[reader.offset(tap.y, tap.x)])
                 : not_a_number<Real>();
    });
  }
};

TILEWISE_DEVICE void stack_tile(const StackArguments& arguments, const void* host_bytes) {
  const auto [tile_row, tile_col] = divide(block_index(), arguments.tiles_across);
  const auto [item, tile] = divide(tile_row, arguments.tiles_down);
  const int warp = thread_index() / warp_size;
  const int sharers = StackShape::sharers(arguments.tile_rows);
  const Point<int> top{tile_col * warp_size + thread_index() % warp_size,
                       tile * arguments.tile_rows + warp / sharers * thread_rows};
  const bool is_live = top.x < arguments.cols && top.y < arguments.rows;

  const Reader<shape.images> images(arguments.images);
  const Reader<shape.weights> weights(arguments.small, host_bytes);
  const auto* const frames = images.item(item);
  const auto* const own_weights = weights.item(item);
  const Warp* const warps = arguments.warps + item * arguments.frames;
  portable::Mean means[thread_rows];
  TILEWISE_UNROLL_BY(1)
  for (int k = warp % sharers; is_live && k < arguments.frames; k += sharers) {
    const auto weight = convert<double>(own_weights[weights.offset(0, k)]);
    const Warp own = warps[k];
    if (weight == 0 || isnan(own.matrix.x.constant)) continue;
    Real samples[thread_rows];
    StackedFrame{images, frames + k * images.plane_stride(), {arguments.cols, arguments.rows}}
        .sample(own, {1.0 * top.x, 1.0 * top.y}, samples);
    TILEWISE_UNROLL
    for (int row = 0; row < thread_rows; ++row) {
      if (!isnan(samples[row])) means[row].add(samples[row], weight);
    }
  }

  const auto part = [](int row, int sharer) -> portable::Mean& {
    return shared_at<portable::Mean>(
        0)[row * shape.bounds.threads + sharer * warp_size + thread_index()];
  };
  TILEWISE_UNROLL
  for (int row = 0; row < thread_rows; ++row) part(row, 0) = means[row];
  sync_block();
  if (!is_live || warp % sharers != 0) return;
  Real* to = static_cast<Real*>(arguments.result) +
             (Long{item} * arguments.rows + top.y) * arguments.cols + top.x;
  TILEWISE_UNROLL_BY(1)
  for (int row = 0; row < smaller(arguments.rows - top.y, thread_rows);
       ++row, to += arguments.cols) {
    portable::Mean all;
    for (int i = 0; i < sharers; ++i)
      all = {all.sum + part(row, i).sum, all.weights + part(row, i).weights};
    *to = static_cast<Real>(all.sum / all.weights);
  }
}

}  // namespace tilewise::device

using namespace tilewise;
using namespace tilewise::device;

TILEWISE_KERNEL(shape.bounds.threads, shape.bounds.resident_blocks)
stack(TILEWISE_PARAMETER StackArguments arguments,
      TILEWISE_PARAMETER HostBytes<shape.weights.in_parameters> host) {
  stack_tile(arguments, host.data());
}
