#include "core/motion.hpp"

#include <algorithm>

#include "core/cutting.hpp"

namespace tilewise {

Pairs items_of(Pairs pairs, std::int64_t start, std::int64_t length) {
  if (pairs.batch.rank == 0) return pairs;
  const auto drop_first = [](auto& values) {
    *std::shift_left(values.begin(), values.end(), 1) = 0;
  };
  for (Operand* operand : {&pairs.regions, &pairs.templates, &pairs.weights}) {
    advance(*operand, start * operand->batch_strides[0]);
    if (length == 1) drop_first(operand->batch_strides);
  }
  pairs.batch.extents[0] = length;
  if (length == 1) {
    drop_first(pairs.batch.extents);
    --pairs.batch.rank;
  }
  return pairs;
}

void for_each_piece(const Pairs& pairs, std::int64_t most_items, int most_axes,
                    const std::function<void(const Pairs&, std::int64_t)>& body) {
  const Batch& batch = pairs.batch;
  if (batch.rank == 0 || (batch.count() <= most_items && batch.rank <= most_axes)) {
    return body(pairs, 0);
  }
  const std::int64_t extent = batch.extents[0];
  const std::int64_t inner = batch.count() / extent;
  const std::int64_t longest =
      batch.rank > most_axes ? 1 : std::max<std::int64_t>(most_items / inner, 1);
  const std::int64_t length = part_length(extent, longest);
  for (std::int64_t start = 0; start < extent; start += length) {
    for_each_piece(
        items_of(pairs, start, std::min(length, extent - start)), most_items, most_axes,
        [&](const Pairs& piece, std::int64_t first) { body(piece, start * inner + first); });
  }
}

portable::Search LocateProblem::search() const {
  const Operand& templates = pairs.templates;
  return {.rows = static_cast<int>(pairs.regions.rows - templates.rows + 1),
          .cols = static_cast<int>(pairs.regions.cols - templates.cols + 1),
          .template_rows = static_cast<int>(templates.rows),
          .template_cols = static_cast<int>(templates.cols),
          .metric = code_of(metric),
          .fits_quadratic = refine != Refine::none ? 1 : 0,
          .marks_weak = marks_weak ? 1 : 0};
}

MatchProblem LocateProblem::matching(void* scores) const {
  const portable::Search map = search();
  return {pairs.batch,
          pairs.regions,
          pairs.templates,
          {scores, real, map.rows, map.cols},
          metric,
          /*skips_flat=*/true};
}

std::int64_t LocateProblem::map_bytes() const {
  return matching(nullptr).result.item_size() * size_of(real);
}

}  // namespace tilewise
