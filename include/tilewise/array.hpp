#pragma once

#include <memory>
#include <span>
#include <utility>

#include "tilewise/view.hpp"

namespace tilewise {

/// A View together with what keeps its memory alive. Copies share the memory.
class Array {
 public:
  Array() = default;

  /// Allocates a dense row-major array, whose values are not initialised.
  Array(const Dims& shape, DType dtype, Device device = Device::cpu());

  /// Adopts memory from elsewhere. With no `owner`, the caller keeps that memory alive.
  explicit Array(const View& view, std::shared_ptr<void> owner = nullptr)
      : view_(view), owner_(std::move(owner)) {}

  [[nodiscard]] const View& view() const { return view_; }
  [[nodiscard]] const Dims& shape() const { return view_.shape; }
  [[nodiscard]] DType dtype() const { return view_.dtype; }
  [[nodiscard]] Device device() const { return view_.device; }
  [[nodiscard]] const std::shared_ptr<void>& owner() const { return owner_; }

  /// The elements in row-major order. Throws Error unless the array is dense, on the host and of
  /// type T.
  template <class T>
  [[nodiscard]] std::span<T> values() const {
    check_host_values(dtype_of<T>());
    return {static_cast<T*>(view_.data), static_cast<std::size_t>(view_.shape.product())};
  }

  // NOLINTBEGIN(google-explicit-constructor): one call's result is the next one's argument.
  operator View() const { return view_; }
  operator ConstView() const { return view_; }
  // NOLINTEND(google-explicit-constructor)

 private:
  void check_host_values(DType dtype) const;

  View view_;
  std::shared_ptr<void> owner_;
};

}  // namespace tilewise
