#include "ops/motion/pairs.hpp"

#include "core/errors.hpp"

namespace tilewise::ops {

void check_same_size(const Input& images, const Input& reference) {
  if (images.item.rows != reference.item.rows || images.item.cols != reference.item.cols) {
    fail_value("images {} and reference {} differ in rows or columns; crop them to one size",
               describe(images.view->shape), describe(reference.view->shape));
  }
}

void check_metric(Metric metric) {
  if (metric == Metric::product) {
    fail_value(
        "metric is 'product', which peaks wherever the image is bright; use 'zncc', or call match "
        "for the products themselves");
  }
}

portable::Findings findings_at(void* shifts, void* scores, void* statuses, DType real) {
  return {shifts, scores, static_cast<unsigned char*>(statuses), size_of(real)};
}

portable::Findings findings_of(const Arrays& arrays) {
  const auto& results = arrays.results;
  return findings_at(results[0].data, results[1].data, results[2].data, results[0].dtype);
}

void append_axis(Pairs& pairs, std::int64_t extent, std::int64_t region_stride,
                 std::int64_t template_stride) {
  if (extent == 1) return;
  const int axis = pairs.batch.rank++;
  pairs.batch.extents.at(axis) = extent;
  pairs.regions.batch_strides[axis] = region_stride;
  pairs.templates.batch_strides[axis] = template_stride;
}

}  // namespace tilewise::ops
