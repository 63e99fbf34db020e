#include "unaligned.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace tilewise::cli {

void Unaligned::note(const Array& motion) {
  const auto note_all = [this](auto values) {
    for (; !values.empty(); values = values.subspan(item_size_), ++seen_) {
      const auto is_nan = [](double value) { return std::isnan(value); };
      if (std::ranges::all_of(values.first(item_size_), is_nan)) images_.push_back(seen_);
    }
  };
  if (motion.dtype() == DType::float32) {
    note_all(motion.values<float>());
  } else {
    note_all(motion.values<double>());
  }
}

std::string Unaligned::message() const {
  if (batch_.empty()) return "the image does not agree with the reference, so its result is NaN";
  constexpr std::size_t most_named = 100;
  std::string names;
  for (std::size_t i = 0; i < std::min(images_.size(), most_named); ++i) {
    const Dims index = index_of(images_[i], batch_);
    names += (i == 0 ? "" : ", ") + (index.size() == 1 ? listed(index) : describe(index));
  }
  if (images_.size() > most_named) names += ", ...";
  return fmt::format(
      "all results are written, but are NaN for {} of {} images that do not agree with the "
      "reference: {}",
      images_.size(), seen_, names);
}

}  // namespace tilewise::cli
