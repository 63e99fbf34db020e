// Finds the images that could not be laid on the reference, to name them at the end.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "formats/sink.hpp"

namespace tilewise::cli {

class Unaligned {
 public:
  // An image counts if its item of that part is all NaN.
  explicit Unaligned(const Part& motion)
      : batch_(motion.batch), item_size_(motion.item.product()) {}

  // The part's next items.
  void note(const Array& motion);

  [[nodiscard]] bool any() const { return !images_.empty(); }
  [[nodiscard]] std::string message() const;

 private:
  Dims batch_;
  std::int64_t item_size_;
  std::int64_t seen_ = 0;
  std::vector<std::int64_t> images_;
};

}  // namespace tilewise::cli
