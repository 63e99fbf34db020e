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
    system,  ///< Any other exception, which this one nests: a thread that cannot start, say.
  };

  Error(Kind kind, const std::string& message) : Error(kind, message, message) {}
  Error(Kind kind, const std::string& message, const std::string& in_matlab)
      : std::runtime_error(message), kind_(kind), in_matlab_(in_matlab) {}

  [[nodiscard]] Kind kind() const noexcept { return kind_; }

  /// The message for a caller whose views are MATLAB's arrays with the axes reversed: shapes in
  /// that caller's order, and MATLAB's words for types and remedies.
  [[nodiscard]] const char* what_in_matlab() const noexcept { return in_matlab_.what(); }

 private:
  Kind kind_;
  std::runtime_error in_matlab_;  // Unlike a string, it is copied without throwing.
};

}  // namespace tilewise
