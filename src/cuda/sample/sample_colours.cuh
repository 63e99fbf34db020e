// Warps or remaps pictures: a thread finds a pixel's taps once, and reads them from each colour.
//
// A block has a tile of the result, and each warp takes strips of 32 columns in turn. It gathers
// from global memory through the L1 cache, in patches, so that a turned one touches few lines. Few
// interleaved colours leave through shared memory, as whole rows. Many go across the lanes. Planes
// that share their positions are taken in turn.
#pragma once

#include "core/portable/perspective.hpp"
#include "cuda/device/rounding.cuh"
#include "cuda/sample/interpolate.cuh"

namespace tilewise::device {

constexpr SampleColoursShape shape = TILEWISE_CONSTANTS;
constexpr int threads = SampleColoursShape::threads;
constexpr int warps_down = threads / warp_size / shape.warps_across;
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
        // Or the compiler would work this out again for each tap.
        first_(stepped(reader_.item(item) + colour * reader_.plane_stride(), 0)),
        row_stride_(static_cast<int>(source.row_stride)),
        size_(size),
        fill_(static_cast<Real>(fill)) {}

  template <class Position>
  TILEWISE_DEVICE void sample(const Position& point, const Pixel& pixel) const {
    if (fabs(point.x) + fabs(point.y) < far_away) {
      const Point<typename Blender::Span> spans = Blender::spans_at(point);
      if (is_inside(spans.x.first - spare, larger(size_.x - taps + 1 - 2 * spare, 0)) &&
          is_inside(spans.y.first, larger(size_.y - taps + 1, 0))) {
        return sample_inside(spans.x, spans.y, pixel);
      }
      if (has_fill(shape.boundary) && !Blender::meets_image(spans.x, spans.y, size_.y, size_.x))
        return pixel.set(fill_);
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
    if constexpr (is_flat) return stepped(first_, y * row_stride_ + x * shape.channels) + colour;
    return first_ + colour * shape.lanes * reader_.plane_stride() + reader_.offset(y, x);
  }

  TILEWISE_DEVICE const Element* below(const Element* pixel, int rows) const {
    return is_flat && rows > 0 ? stepped(pixel, rows * row_stride_)
                               : pixel + reader_.offset(rows, 0);
  }

  template <class Span>
  TILEWISE_DEVICE void sample_inside(const Span& x, const Span& y, const Pixel& pixel) const {
    const Element* corner = at(0, y.first, x.first);
    if constexpr (reads_words) {
      unsigned rows[taps][words + 1] = {};
      TILEWISE_UNROLL
      for (int i = 0; i < taps; ++i) {
        const auto* bytes = reinterpret_cast<const char*>(below(corner, i));
        const auto lead = static_cast<unsigned>(reinterpret_cast<Long>(bytes) & 3);
        TILEWISE_UNROLL
        for (int k = 0; k < words; ++k)
          rows[i][k] = reinterpret_cast<const unsigned*>(bytes - lead)[k];
        TILEWISE_UNROLL
        for (int k = 0; k < words; ++k) {
          rows[i][k] = select_bytes(rows[i][k], rows[i][k + 1], 0x3210 + 0x1111 * lead);
        }
      }
      pixel.write<1>([&](int colour) -> Real {
        const auto tap = [&](int i, int j, auto raised) {
          constexpr int in_word = 4 / sizeof(Element);
          const int element = j * shape.channels + colour;
          return float_from_word<Element, raised.value != 0>(rows[i][element / in_word],
                                                             element % in_word);
        };
        if constexpr (taps != 2) {
          return Blender::blend(x, y, [&](int i, int j) { return tap(i, j, Constant<0>{}); });
        } else {
          // Integers are never NaN, so a fraction of 0 keeps a whole position exact.
          const auto along = [&](int i) {
            return fma(x.is_whole ? 0 : x.fraction,
                       tap(i, 1, Constant<1>{}) - tap(i, 0, Constant<1>{}),
                       tap(i, 0, Constant<0>{}));
          };
          return fma(y.is_whole ? 0 : y.fraction, along(1) - along(0), along(0));
        }
      });
    } else {
      const Element* rows[taps];
      TILEWISE_UNROLL
      for (int i = 0; i < taps; ++i) rows[i] = below(corner, i);
      constexpr int at_once = taps == 4 ? 1 : 4;
      if constexpr (shape.channels == 0 && shape.lanes == 1) {
        // Each plane's rows come from memory. The upper ones are another warp's lower ones.
        const Element* later = rows[taps - 1] + at_once * reader_.plane_stride();
        TILEWISE_UNROLL_BY(4)
        for (int i = at_once; i < pixel.count; ++i, later += reader_.plane_stride())
          prefetch(later);
      }
      pixel.write<at_once>([&](int) {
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
  int row_stride_;  // If the rows are flat.
  Point<int> size_;
  Real fill_;
};

// Which part of the result a warp has, and which of its colours a thread.
struct Share {
  int item;
  int left;
  int top;  // Of the warp's first strip.
  int bottom;
  int colour;  // The first.
  int colours;

  TILEWISE_DEVICE explicit Share(const SampleColoursArguments& arguments) {
    const Division across = divide(block_index(), arguments.tiles_across);
    const Division down = divide(across.quotient, arguments.tiles_down);
    const Division group = divide(down.quotient, arguments.colour_groups);
    const Division warp = divide<shape.warps_across>(thread_index() / warp_size);
    item = group.quotient;
    left = (across.remainder * shape.warps_across + warp.remainder) * warp_size;
    top = down.remainder * arguments.tile_rows + warp.quotient * shape.patch_rows;
    bottom = smaller((down.remainder + 1) * arguments.tile_rows, arguments.out_rows.value);
    colour = shape.channels != 0
                 ? 0
                 : group.remainder * arguments.block_colours + thread_index() % shape.lanes;
    const int end = smaller((group.remainder + 1) * arguments.block_colours, arguments.colours);
    colours = divide_up(end - colour, shape.lanes);
  }
};

class TileOfColours {
 public:
  TILEWISE_DEVICE explicit TileOfColours(const SampleColoursArguments& arguments)
      : arguments_(arguments),
        share_(arguments),
        images_(arguments.images, share_.item, share_.colour, size(), arguments.fill) {}

  TILEWISE_DEVICE void run(const void* host_bytes) const {
    if constexpr (shape.matrix_rows != 0) {
      if (thread_index() == 0) {
        const Reader<shape.coordinates> reader(arguments_.coordinates, host_bytes);
        *shared_at<Matrix>(0) = Matrix::of(read_matrix<shape.matrix_rows>(reader, share_.item),
                                           shape.invert != 0, size(), arguments_.band.whole);
      }
      sync_block();
    }
    if (share_.left >= arguments_.out_cols.value) return;
    TILEWISE_UNROLL_BY(1)
    for (int top = share_.top; top < share_.bottom; top += warps_down * shape.patch_rows) {
      sample_strip(top);
      if constexpr (shape.channels != 0) store_strip(top);
    }
  }

 private:
  TILEWISE_DEVICE void sample_strip(int top) const {
    constexpr int across = warp_size / shape.patch_rows / shape.lanes;
    const auto [y, first] =
        divide<across>(divide<shape.lanes>(thread_index() % warp_size).quotient);
    const int cols =
        top + y < share_.bottom ? smaller(arguments_.out_cols.value - share_.left, warp_size) : 0;
    Point<double> place{1.0 * (arguments_.band.first.x + share_.left + first),
                        1.0 * (arguments_.band.first.y + top + y)};
    Out* to = shape.channels != 0 ? staged() + (y * shape.pitch() + first * shape.channels)
                                  : result_at(top + y, first);
    const int step = across * (shape.channels != 0 ? shape.channels : arguments_.pixel_step);
    TILEWISE_UNROLL_BY(1)
    for (int x = first; x < cols; x += across, place.x += across, to += step) {
      const Pixel pixel{share_.colours, to, arguments_.colour_step * shape.lanes};
      if constexpr (shape.matrix_rows != 0) {
        sample_pixel(*shared_at<Matrix>(0), place, pixel);
      } else {
        const Reader<shape.coordinates> reader(arguments_.coordinates);
        const auto* point = reader.item(share_.item) + reader.offset(top + y, share_.left + x);
        sample(read_point<PointCoordinate<shape>, shape.origin>(reader, point), pixel);
      }
    }
  }

  TILEWISE_DEVICE static Out* staged() {
    return shared_at<Out>(SampleColoursShape::header_bytes) +
           thread_index() / warp_size * shape.patch_rows * shape.pitch();
  }
  TILEWISE_DEVICE Point<int> size() const { return {arguments_.cols, arguments_.rows}; }

  TILEWISE_DEVICE Out* result_at(int y, int x) const {
    const Long cols = arguments_.out_cols.value;
    return static_cast<Out*>(arguments_.result) + share_.colour * arguments_.colour_step +
           Long{share_.item} * arguments_.colours * arguments_.out_rows.value * cols +
           (y * cols + share_.left + x) * arguments_.pixel_step;
  }

  TILEWISE_DEVICE void sample_pixel(const portable::Perspective& matrix, Point<double> place,
                                    const Pixel& pixel) const {
    if (matrix.is_at_infinity(place.x, place.y))
      return pixel.set(static_cast<Real>(arguments_.fill));
    sample(NudgedPoint{matrix.at(place.x, place.y), {matrix.nudge, matrix.nudge}}, pixel);
  }

  TILEWISE_DEVICE void sample_pixel(const Warp& warp, Point<double> place,
                                    const Pixel& pixel) const {
    sample(position_of(warp, place.x, place.y), pixel);
  }

  template <class Position>
  TILEWISE_DEVICE void sample(const Position& point, const Pixel& pixel) const {
    if constexpr (shape.keeps_labels != 0) {
      constexpr bool repeats = period_of(1, boundary_of(shape.boundary)) != 0;
      if (repeats ? point.x * 0 + point.y * 0 != 0 : point.x != point.x || point.y != point.y) {
        return pixel.set(0);
      }
    }
    if constexpr (is_spline) {
      if (!is_whole(point)) {
        const int margin = arguments_.margin;
        const Planes<shape.coefficients, interpolations::spline> coefficients(
            arguments_.coefficients, share_.item, share_.colour,
            size() + Point<int>{2 * margin, 2 * margin}, arguments_.fill);
        return coefficients.sample(exact(point) + Point<double>{1.0 * margin, 1.0 * margin}, pixel);
      }
    }
    images_.sample(point, pixel);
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

  TILEWISE_DEVICE void store_strip(int top) const {
    constexpr int across = larger(warp_size * shape.channels / shape.store_width, 1);
    const int rows = smaller(share_.bottom - top, shape.patch_rows);
    const int cols = smaller(arguments_.out_cols.value - share_.left, warp_size) * shape.channels;
    Out* to = result_at(top, 0);
    sync_warp();
    TILEWISE_UNROLL_BY(3)
    for (int first = 0; first < shape.patch_rows * across; first += warp_size) {
      const auto [y, pack] = divide<across>(first + thread_index() % warp_size);
      const int x = pack * shape.store_width;
      if (y >= rows || x >= cols) continue;
      store_result(to + (Long{y} * (arguments_.out_cols.value * shape.channels) + x),
                   load_pack<shape.store_width>(staged() + (y * shape.pitch() + x)));
    }
    sync_warp();
  }

  const SampleColoursArguments& arguments_;
  Share share_;
  Planes<shape.images, is_spline ? interpolations::nearest : shape.interpolation> images_;
};

}  // namespace tilewise::device

using namespace tilewise;
using namespace tilewise::device;

TILEWISE_KERNEL(threads, shape.bounds.resident_blocks)
sample_colours(TILEWISE_PARAMETER SampleColoursArguments arguments,
               TILEWISE_PARAMETER HostBytes<shape.coordinates.in_parameters> host) {
  TileOfColours(arguments).run(host.data());
}
