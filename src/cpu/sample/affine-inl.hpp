// The positions that a matrix gives to a tile's pixels. Included once for each target.
#if defined(TILEWISE_CPU_AFFINE_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TILEWISE_CPU_AFFINE_INL
#undef TILEWISE_CPU_AFFINE_INL
#else
#define TILEWISE_CPU_AFFINE_INL
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <cstdint>

#include "core/matrices.hpp"
#include "core/portable/perspective.hpp"
#include "cpu/runtime/scratch.hpp"
#include "cpu/runtime/tiling.hpp"
#include "cpu/simd/row_ends-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tilewise::cpu::HWY_NAMESPACE {

// The coordinates of a tile's pixels in row-major order, so that a vector may span several short
// rows. The last row repeats up to a whole number of vectors.
struct PixelTable {
  explicit PixelTable(Size tile)
      : size(round_up(tile.rows * tile.cols, full_lanes<float>)), x(size), y(size) {
    const hn::ScalableTag<double> d;
    for (std::int64_t i = 0; i < size; i += lanes_of<decltype(d)>) {
      const auto cols = hn::Set(d, static_cast<double>(tile.cols));
      const auto pixel = hn::Iota(d, static_cast<double>(i));
      const auto row = hn::Floor(hn::Div(pixel, cols));
      hn::Store(hn::NegMulAdd(row, cols, pixel), d, &x[i]);
      hn::Store(hn::Min(row, hn::Set(d, static_cast<double>(tile.rows - 1))), d, &y[i]);
    }
  }

  std::int64_t size;
  Scratch<double> x;
  Scratch<double> y;
};

// Positions are float64 for every result type. Each is monotonic in x and in y, rounding included,
// so those of a tile's corners bound all others.
class AffinePositions {
 public:
  using Tag = hn::ScalableTag<double>;
  using Vector = hn::Vec<Tag>;

  // `cols` and `rows` list pixels, counted from the corner of a tile of the band.
  AffinePositions(const double* cols, const double* rows, const portable::Affine& matrix,
                  const portable::Band& band, const Rect& tile)
      : cols_(cols),
        rows_(rows),
        left_(hn::Set(Tag(), static_cast<double>(band.first.x + tile.left))),
        top_(hn::Set(Tag(), static_cast<double>(band.first.y + tile.top))),
        x_(matrix.x),
        y_(matrix.y) {}

  // Of the listed pixels from `first` on.
  HWY_INLINE void get(std::int64_t first, Vector& x, Vector& y) const {
    x = x_.at(col(first), row(first));
    y = y_.at(col(first), row(first));
  }

  [[nodiscard]] HWY_INLINE Vector col(std::int64_t first) const {
    return hn::Add(hn::Load(Tag(), cols_ + first), left_);
  }
  [[nodiscard]] HWY_INLINE Vector row(std::int64_t first) const {
    return hn::Add(hn::Load(Tag(), rows_ + first), top_);
  }

  // portable::AffineRow in every lane.
  struct Axis {
    explicit Axis(const portable::AffineRow& row)
        : per_x(hn::Set(Tag(), row.per_x)),
          per_y(hn::Set(Tag(), row.per_y)),
          constant(hn::Set(Tag(), row.constant)) {}

    [[nodiscard]] HWY_INLINE Vector at(Vector col, Vector row) const {
      return hn::MulAdd(per_y, row, hn::MulAdd(per_x, col, constant));
    }

    Vector per_x;
    Vector per_y;
    Vector constant;
  };

 private:
  const double* cols_;
  const double* rows_;
  Vector left_;
  Vector top_;
  Axis x_;
  Axis y_;
};

// As portable::Perspective has them.
class PerspectivePositions {
 public:
  using Tag = AffinePositions::Tag;
  using Vector = AffinePositions::Vector;

  PerspectivePositions(const double* cols, const double* rows,
                       const portable::Perspective& perspective, const portable::Band& band,
                       const Rect& tile)
      : products_(cols, rows, perspective.matrix.affine, band, tile),
        divisor_(perspective.matrix.last),
        nudge_(hn::Set(Tag(), perspective.nudge)) {}

  // Returns the divisors.
  HWY_INLINE Vector get(std::int64_t first, Vector& x, Vector& y) const {
    products_.get(first, x, y);
    const Vector divisor = divisor_.at(products_.col(first), products_.row(first));
    const Vector scale = hn::Div(hn::Set(Tag(), 1), divisor);
    x = hn::MulAdd(x, scale, nudge_);
    y = hn::MulAdd(y, scale, nudge_);
    return divisor;
  }

 private:
  AffinePositions products_;
  AffinePositions::Axis divisor_;
  Vector nudge_;
};

// A vector of float or double as lanes of Real, which is no wider.
template <class Real, class V>
HWY_INLINE auto narrowed(V values) {
  if constexpr (sizeof(Real) == sizeof(hn::TFromV<V>)) {
    return values;
  } else {
    return hn::DemoteTo(hn::Rebind<Real, hn::DFromV<V>>(), values);
  }
}

}  // namespace tilewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
