// Warps or remaps pictures: a thread finds a pixel's taps once, and reads them from each colour.
//
// A block has a tile of the result, and gathers from global memory through the L1 cache. A warp's
// pixels form a patch, so that a turned one touches few lines. Few interleaved colours leave
// through shared memory, as whole rows. Many go across the lanes. Planes that share their positions
// are taken in turn.
#pragma once

#include "core/portable/perspective.hpp"
#include "cuda/device/rounding.cuh"
#include "cuda/sample/interpolate.cuh"

namespace tilewise::device {

constexpr SampleColoursShape shape = TILEWISE_CONSTANTS;
constexpr int threads = SampleColoursShape::threads;
constexpr int tile_cols = SampleColoursShape::tile_cols;
constexpr bool is_spline = shape.interpolation == interpolations::spline;
using Real = TypeOf<shape.real>;
using Out = TypeOf<shape.result>;
using Matrix = Either<shape.is_perspective != 0, portable::Perspective, Warp>;
static_assert(sizeof(Matrix) <= SampleColoursShape::header_bytes);

// A thread's colours of one pixel, and where the first of them goes.
struct Pixel {
  int count;
  Out* to;
  Long step;

  // `value(i)` is that of the i-th, which lies `i * lanes` planes on. It is called in their order.
  template <int at_once, class Value>
  TILEWISE_DEVICE void write(const Value& value) const {
    if constexpr (shape.channels != 0) {
      TILEWISE_UNROLL
      for (int i = 0; i < shape.channels; ++i) to[i] = rounded<Out>(value(i));
    } else {
      // The loads of a few colours are under way together.
      int i = 0;
      Out* next = to;
      TILEWISE_UNROLL_BY(1)
      for (; at_once > 1 && i + at_once <= count; i += at_once) {
        Real values[at_once];
        TILEWISE_UNROLL
        for (int k = 0; k < at_once; ++k) values[k] = value(i + k);
        TILEWISE_UNROLL
        for (int k = 0; k < at_once; ++k, next += step) *next = rounded<Out>(values[k]);
      }
      TILEWISE_UNROLL_BY(1)
      for (; i < count; ++i, next += step) *next = rounded<Out>(value(i));
    }
  }

  TILEWISE_DEVICE void set(Real value) const {
    write<1>([value](int) { return value; });
  }
};

// A thread's colours of one item of the images, or of their coefficients.
template <Access access, int interpolation>
class Planes {
 public:
  using Blender = Interpolator<shape, interpolation>;

  TILEWISE_DEVICE Planes(const Source& source, int item, int colour, Point<int> size, double fill)
      : reader_(source),
        first_(reader_.item(item) + colour * reader_.plane_stride()),
        size_(size),
        fill_(static_cast<Real>(fill)) {}

  template <class Position>
  TILEWISE_DEVICE void sample(const Position& point, const Pixel& pixel) const {
    if (is_near(point)) {
      const Point<typename Blender::Span> spans = Blender::spans_at(point);
      if (is_inside(spans.x.first - spare, larger(size_.x - taps + 1 - 2 * spare, 0)) &&
          is_inside(spans.y.first, larger(size_.y - taps + 1, 0))) {
        return sample_inside(spans.x, spans.y, pixel);
      }
    }
    Blender::prepare(point, size_.y, size_.x, fill_, [&](const auto& take) {
      pixel.write<1>([&](int colour) {
        return take(
            [&](int y) { return [&, y](int x) { return convert<Real>(*at(colour, y, x)); }; });
      });
    });
  }

 private:
  using Element = TypeOf<access.type>;
  static constexpr int taps = Blender::taps;
  static constexpr bool is_flat = shape.has_flat_rows != 0 && !is_spline;

  // A row of narrow taps comes as the aligned words around it, which reach into the pixels beside.
  static constexpr int pixel_bytes = shape.channels * sizeof(Element);
  static constexpr bool reads_words =
      is_flat && is_short_integer<Element> && is_same<Real, float> && taps * shape.channels > 3;
  static constexpr int words = divide_up(taps * pixel_bytes + 4 - int{sizeof(Element)}, 4);
  static constexpr int spare =
      reads_words ? divide_up(larger(4 * words - taps * pixel_bytes, 3), larger(pixel_bytes, 1))
                  : 0;

  TILEWISE_DEVICE const Element* at(int colour, int y, int x) const {
    if constexpr (is_flat) return first_ + reader_.offset(y, 0) + (x * shape.channels + colour);
    return first_ + colour * shape.lanes * reader_.plane_stride() + reader_.offset(y, x);
  }

  template <class Span>
  TILEWISE_DEVICE void sample_inside(const Span& x, const Span& y, const Pixel& pixel) const {
    const Element* corner = at(0, y.first, x.first);
    if constexpr (reads_words) {
      unsigned rows[taps][words + 1] = {};
      TILEWISE_UNROLL
      for (int i = 0; i < taps; ++i) {
        const auto* bytes = reinterpret_cast<const char*>(corner + reader_.offset(i, 0));
        const auto lead = static_cast<unsigned>(reinterpret_cast<Long>(bytes) & 3);
        TILEWISE_UNROLL
        for (int k = 0; k < words; ++k)
          rows[i][k] = reinterpret_cast<const unsigned*>(bytes - lead)[k];
        TILEWISE_UNROLL
        for (int k = 0; k < words; ++k) {
          rows[i][k] = select_bytes(rows[i][k], rows[i][k + 1], 0x3210 + 0x1111 * lead);
        }
      }
      pixel.write<1>([&](int colour) {
        return Blender::blend(x, y, [&](int i, int j) {
          constexpr int in_word = 4 / sizeof(Element);
          const int element = j * shape.channels + colour;
          return float_from_word<Element>(rows[i][element / in_word], element % in_word);
        });
      });
    } else {
      const Element* rows[taps];
      TILEWISE_UNROLL
      for (int i = 0; i < taps; ++i) rows[i] = corner + reader_.offset(i, 0);
      pixel.write<taps == 4 ? 1 : 4>([&](int) {
        const Real value = Blender::blend(x, y, [&](int i, int j) {
          return convert<Real>(rows[i][is_flat ? j * shape.channels : reader_.offset(0, j)]);
        });
        TILEWISE_UNROLL
        for (int i = 0; i < taps; ++i)
          rows[i] += is_flat ? 1 : shape.lanes * reader_.plane_stride();
        return value;
      });
    }
  }

  Reader<access> reader_;
  const Element* first_;
  Point<int> size_;
  Real fill_;
};

class TileOfColours {
 public:
  TILEWISE_DEVICE explicit TileOfColours(const SampleColoursArguments& arguments)
      : arguments_(arguments) {
    const Division across = divide(block_index(), arguments.tiles_across);
    const Division down = divide(across.quotient, arguments.tiles_down);
    const Division group = divide(down.quotient, arguments.colour_groups);
    item_ = group.quotient;
    left_ = across.remainder * tile_cols;
    top_ = down.remainder * shape.tile_rows;
    colour_ = shape.channels != 0
                  ? 0
                  : group.remainder * arguments.block_colours + thread_index() % shape.lanes;
    const int end = smaller((group.remainder + 1) * arguments.block_colours, arguments.colours);
    colours_ = divide_up(end - colour_, shape.lanes);
  }

  TILEWISE_DEVICE void run(const void* host_bytes) const {
    if constexpr (shape.matrix_rows != 0) {
      if (thread_index() == 0) {
        const Reader<shape.coordinates> reader(arguments_.coordinates, host_bytes);
        *shared_at<Matrix>(0) = Matrix::of(read_matrix<shape.matrix_rows>(reader, item_),
                                           shape.invert != 0, size(), arguments_.band.whole);
      }
      sync_block();
    }
    TILEWISE_UNROLL_BY(1)
    for (int number = thread_index() / shape.lanes; number < tile_cols * shape.tile_rows;
         number += threads / shape.lanes) {
      constexpr int patch_rows = warp_size / shape.patch_cols;
      const auto [patch, in_patch] = divide<warp_size>(number);
      const int x = patch % patch_rows * shape.patch_cols + in_patch % shape.patch_cols;
      const int y = patch / patch_rows * patch_rows + in_patch / shape.patch_cols;
      if (left_ + x >= arguments_.out_cols.value || top_ + y >= arguments_.out_rows.value) continue;
      Out* to = shape.channels != 0 ? staged() + (y * shape.pitch() + x * shape.channels)
                                    : result_at(y, x);
      sample_pixel(*shared_at<Matrix>(0), left_ + x, top_ + y,
                   {colours_, to, arguments_.colour_step * shape.lanes});
    }
    if constexpr (shape.channels != 0) store_rows();
  }

 private:
  TILEWISE_DEVICE static Out* staged() { return shared_at<Out>(SampleColoursShape::header_bytes); }
  TILEWISE_DEVICE Point<int> size() const { return {arguments_.cols, arguments_.rows}; }

  TILEWISE_DEVICE Out* result_at(int y, int x) const {
    const Long cols = arguments_.out_cols.value;
    return static_cast<Out*>(arguments_.result) + colour_ * arguments_.colour_step +
           Long{item_} * arguments_.colours * arguments_.out_rows.value * cols +
           ((top_ + y) * cols + left_ + x) * arguments_.pixel_step;
  }

  TILEWISE_DEVICE void sample_pixel(const portable::Perspective& matrix, int x, int y,
                                    const Pixel& pixel) const {
    const double col = arguments_.band.first.x + x;
    const double row = arguments_.band.first.y + y;
    if (matrix.is_at_infinity(col, row)) return pixel.set(static_cast<Real>(arguments_.fill));
    sample(NudgedPoint{matrix.at(col, row), {matrix.nudge, matrix.nudge}}, pixel);
  }

  TILEWISE_DEVICE void sample_pixel(const Warp& warp, int x, int y, const Pixel& pixel) const {
    if constexpr (shape.matrix_rows != 0) {
      sample(position_of(warp, arguments_.band.first.x + x, arguments_.band.first.y + y), pixel);
    } else {
      const Reader<shape.coordinates> reader(arguments_.coordinates);
      sample(read_point<PointCoordinate<shape>, shape.origin>(
                 reader, reader.item(item_) + reader.offset(y, x)),
             pixel);
    }
  }

  template <class Position>
  TILEWISE_DEVICE void sample(const Position& point, const Pixel& pixel) const {
    if constexpr (shape.keeps_labels != 0) {
      constexpr bool repeats = period_of(1, boundary_of(shape.boundary)) != 0;
      if (repeats ? point.x * 0 + point.y * 0 != 0 : point.x != point.x || point.y != point.y) {
        return pixel.set(0);
      }
    }
    using Images = Planes<shape.images, is_spline ? interpolations::nearest : shape.interpolation>;
    if constexpr (is_spline) {
      if (!is_whole(point)) {
        const int margin = arguments_.margin;
        const Planes<shape.coefficients, interpolations::spline> coefficients(
            arguments_.coefficients, item_, colour_, size() + Point<int>{2 * margin, 2 * margin},
            arguments_.fill);
        return coefficients.sample(exact(point) + Point<double>{1.0 * margin, 1.0 * margin}, pixel);
      }
    }
    Images(arguments_.images, item_, colour_, size(), arguments_.fill).sample(point, pixel);
  }

  // There a spline has the pixel's own value, which its coefficients would round.
  template <class Position>
  TILEWISE_DEVICE static bool is_whole(const Position& point) {
    if (!is_near(point)) return false;
    const auto spans = Interpolator<shape>::spans_at(point);
    return spans.x.is_whole && spans.y.is_whole;
  }

  template <class Coordinate>
  TILEWISE_DEVICE static Point<double> exact(const Point<Coordinate>& point) {
    return {point.x, point.y};
  }
  TILEWISE_DEVICE static Point<double> exact(const NudgedPoint& point) {
    return point - point.nudge;
  }

  TILEWISE_DEVICE void store_rows() const {
    constexpr int across = larger(tile_cols * shape.channels / shape.store_width, 1);
    const int rows = smaller(arguments_.out_rows.value - top_, shape.tile_rows);
    const int cols = smaller(arguments_.out_cols.value - left_, tile_cols) * shape.channels;
    Out* to = result_at(0, 0);
    sync_block();
    TILEWISE_UNROLL_BY(3)
    for (int index = thread_index(); index < shape.tile_rows * across; index += threads) {
      const auto [y, pack] = divide<across>(index);
      const int x = pack * shape.store_width;
      if (y >= rows || x >= cols) continue;
      store_result(to + (Long{y} * (arguments_.out_cols.value * shape.channels) + x),
                   load_pack<shape.store_width>(staged() + (y * shape.pitch() + x)));
    }
  }

  const SampleColoursArguments& arguments_;
  int item_;
  int left_;
  int top_;
  int colour_;   // This thread's first,
  int colours_;  // and how many it has.
};

}  // namespace tilewise::device

using namespace tilewise;
using namespace tilewise::device;

TILEWISE_KERNEL(threads, shape.bounds.resident_blocks)
sample_colours(TILEWISE_PARAMETER SampleColoursArguments arguments,
               TILEWISE_PARAMETER HostBytes<shape.coordinates.in_parameters> host) {
  TileOfColours(arguments).run(host.data());
}
