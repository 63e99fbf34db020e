#pragma once

#include <cstdint>
#include <type_traits>

#include "core/dispatch.hpp"
#include "core/problem.hpp"

namespace tilewise {

// The matrix that starts `offset` elements into an operand on the host.
inline portable::Projective read_matrix(const Operand& matrices, std::int64_t offset) {
  return with_element_type(matrices.dtype, [&]<class T>(std::type_identity<T>) {
    const T* first = static_cast<const T*>(matrices.data) + offset;
    return portable::Projective::read(static_cast<int>(matrices.rows), [&](int row, int col) {
      return static_cast<double>(first[row * matrices.row_stride + col * matrices.col_stride]);
    });
  });
}

}  // namespace tilewise
