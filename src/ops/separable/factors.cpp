#include "ops/separable/factors.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numeric>
#include <span>
#include <vector>

#include "core/dispatch.hpp"
#include "core/separable.hpp"

namespace tilewise::ops {
namespace {

// How far a product may be from its weight, in units of round-off: what the bound leaves after the
// two running sums, the weight's conversion and this comparison. A Gaussian's corners need about
// half of the most, since `exp` magnifies the rounding of its argument.
std::int64_t allowed_round_offs(const Operand& mask) {
  constexpr std::int64_t most = 64;
  if (is_integer(mask.dtype)) return 0;
  const std::int64_t bound = std::min<std::int64_t>(mask.pixels(), 256) + 8;
  return std::min(bound - std::min(mask.rows + mask.cols, max_running_weights) - 3, most);
}

template <class Real>
void read_line(const Operand& mask, std::int64_t offset, std::int64_t stride, std::span<Real> to) {
  with_element_type(mask.dtype, [&]<class T>(std::type_identity<T>) {
    const T* from = static_cast<const T*>(mask.data) + offset;
    for (std::int64_t i = 0; i < std::ssize(to); ++i) to[i] = static_cast<Real>(from[i * stride]);
  });
}

template <class Real>
std::int64_t place_of_largest(std::span<Real> line) {
  return std::ranges::max_element(line, {}, [](Real x) { return std::abs(x); }) - line.begin();
}

// Divides by the odd number that all mantissas share, after which the quotients that give an exact
// product's other factor need no rounding. Then scales by a power of two so that no sum with these
// weights can overflow.
template <class Real>
void reduce(std::span<Real> column) {
  std::uint64_t shared = 0;
  for (const Real weight : column) {
    if (weight == 0 || shared == 1) continue;
    const auto mantissa = static_cast<std::uint64_t>(
        std::scalbn(std::abs(weight), std::numeric_limits<Real>::digits - 1 - std::ilogb(weight)));
    shared = std::gcd(shared, mantissa >> std::countr_zero(mantissa));
  }
  const auto divisor = static_cast<double>(shared);
  const int excess = std::ilogb(column[place_of_largest(column)] / divisor) + 1 +
                     static_cast<int>(std::bit_width(column.size() - 1));
  for (Real& weight : column) weight = static_cast<Real>(std::scalbn(weight / divisor, -excess));
}

// `line` has room for a row.
template <class Real>
bool factor(const Operand& mask, std::int64_t offset, std::span<Real> column, std::span<Real> row,
            std::span<Real> line) {
  // From the middle outwards, so that the factors come from large weights and most other masks fail
  // at once.
  const auto read_row = [&](std::int64_t step, std::span<Real> to) {
    const std::int64_t y = (mask.rows / 2 + step) % mask.rows;
    read_line(mask, offset + y * mask.row_stride, mask.col_stride, to);
    return y;
  };
  std::int64_t x = 0;
  for (std::int64_t step = 0; step < mask.rows && (step == 0 || row[x] == 0); ++step) {
    read_row(step, row);
    x = place_of_largest(row);
  }
  read_line(mask, offset + x * mask.col_stride, mask.row_stride, column);
  if (!std::ranges::all_of(column, [](Real weight) { return std::isfinite(weight); })) return false;
  if (row[x] != 0) {
    const std::int64_t y = place_of_largest(column);
    reduce(column);
    read_line(mask, offset + y * mask.row_stride, mask.col_stride, row);
    for (Real& weight : row) weight /= column[y];
  }

  const double tolerance =
      static_cast<double>(allowed_round_offs(mask)) * std::numeric_limits<Real>::epsilon() / 2;
  const auto agrees = [&](double of_column) {
    return std::ranges::equal(row, line, [&](double of_row, double weight) {
      return std::abs(of_column * of_row - weight) <= tolerance * std::abs(weight) &&
             std::isfinite(weight);
    });
  };
  for (std::int64_t step = 0; step < mask.rows; ++step) {
    if (!agrees(column[read_row(step, line)])) return false;
  }
  return true;
}

// The batch of the masks that lie apart in memory.
Batch distinct(const Input& masks) {
  Batch batch{.rank = masks.batch_axes};
  for (int axis = 0; axis < batch.rank; ++axis) {
    batch.extents[axis] = masks.view->strides[axis] == 0 ? 1 : masks.view->shape[axis];
  }
  return batch;
}

template <class Real>
std::optional<Array> find(const Input& masks, bool flip) {
  const Operand& mask = masks.item;
  const Batch batch = distinct(masks);
  BatchStrides strides{};
  std::copy_n(masks.view->strides.begin(), batch.rank, strides.begin());
  Dims shape(std::span<const std::int64_t>(batch.extents.data(), batch.rank));
  shape.push_back(1);
  shape.push_back(mask.rows + mask.cols);
  Array factors(shape, dtype_of<Real>());
  std::vector<Real> line(mask.cols);
  for (std::int64_t item = 0; item < batch.count(); ++item) {
    const std::span column(static_cast<Real*>(factors.view().data) + item * shape[-1], mask.rows);
    const std::span row(column.data() + mask.rows, mask.cols);
    if (!factor<Real>(mask, batch.offset(strides, item), column, row, line)) return std::nullopt;
    if (!flip) continue;
    std::ranges::reverse(column);
    std::ranges::reverse(row);
  }
  return factors;
}

}  // namespace

std::optional<Array> find_factors(const Input& masks, bool flip, DType real) {
  return with_real_type(
      real, [&]<class Real>(std::type_identity<Real>) { return find<Real>(masks, flip); });
}

double nanoseconds_to_factor(const Input& masks) {
  return static_cast<double>(distinct(masks).count()) *
         (200 + 1.5 * static_cast<double>(masks.item.pixels()));
}

}  // namespace tilewise::ops
