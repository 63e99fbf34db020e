#include "cpu/sample/affine.hpp"

#include <array>
#include <cmath>
#include <limits>
#include <type_traits>

#include "core/dispatch.hpp"
#include "core/portable/determinant.hpp"

namespace tilewise::cpu {
namespace {

constexpr double nan = std::numeric_limits<double>::quiet_NaN();
constexpr Affine unusable{.x = {nan, nan, nan}, .y = {nan, nan, nan}};

bool is_finite(const Linear& row) {
  return std::isfinite(row.per_x) && std::isfinite(row.per_y) && std::isfinite(row.constant);
}

Affine checked(const Affine& matrix) {
  return is_finite(matrix.x) && is_finite(matrix.y) ? matrix : unusable;
}

}  // namespace

Affine read_affine(const Batch& batch, const Operand& matrices, std::int64_t item) {
  std::array<double, 9> m{0, 0, 0, 0, 0, 0, 0, 0, 1};
  with_element_type(matrices.dtype, [&]<class T>(std::type_identity<T>) {
    const T* row =
        static_cast<const T*>(matrices.data) + batch.offset(matrices.batch_strides, item);
    for (int y = 0; y < matrices.rows; ++y, row += matrices.row_stride) {
      for (int x = 0; x < 3; ++x) m[3 * y + x] = static_cast<double>(row[x * matrices.col_stride]);
    }
  });
  if (m[6] != 0 || m[7] != 0 || m[8] != 1) return unusable;
  return checked({.x = {m[0], m[1], m[2]}, .y = {m[3], m[4], m[5]}});
}

Affine inverse(const Affine& matrix) {
  const auto [a, b, e] = matrix.x;
  const auto [c, d, f] = matrix.y;
  const double det = portable::significant_determinant(a, b, c, d);
  return checked({.x = {d / det, -b / det, portable::determinant(b, e, d, f) / det},
                  .y = {-c / det, a / det, portable::determinant(e, a, f, c) / det}});
}

}  // namespace tilewise::cpu
