#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

namespace tilewise {

/// The one exception type that tilewise throws. Bad arguments throw before anything is written.
class Error : public std::runtime_error {
 public:
  enum class Kind : std::uint8_t {
    value,   ///< A bad shape, option or place of an array.
    type,    ///< A bad element type.
    memory,  ///< The host or the GPU is out of memory. Later calls work.
    device,  ///< The GPU, its driver or NVRTC is missing or has failed.
  };

  Error(Kind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}

  [[nodiscard]] Kind kind() const noexcept { return kind_; }

 private:
  Kind kind_;
};

}  // namespace tilewise
