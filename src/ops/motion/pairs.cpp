#include "ops/motion/pairs.hpp"

#include "core/errors.hpp"

namespace tilewise::ops {

void check_same_size(const Input& images, const Input& reference) {
  if (images.item.rows != reference.item.rows || images.item.cols != reference.item.cols) {
    fail_value("images {} and reference {} differ in rows or columns; crop them to one size",
               describe(images.view->shape), describe(reference.view->shape));
  }
}

Input mask_input(const ConstView& mask, const Input& images) {
  const Input input = image_input("mask", mask);
  if (input.item.rows != images.item.rows || input.item.cols != images.item.cols) {
    fail_value("mask {} and {} {} differ in rows or columns; it needs a value for each pixel",
               describe(mask.shape), images.name, describe(images.view->shape));
  }
  return input;
}

Input movie_of(Input input) {
  if (input.batch_axes == 0) return input;
  const auto [frames, stride] = input.axis(--input.batch_axes);
  input.item.planes = frames;
  if (frames != 1) input.item.plane_stride = stride;
  return input;
}

void convert(const Batch& batch, const Operand& images, const Result& to, const Worker& worker) {
  static constexpr float one = 1;
  worker.run(WeightedSumProblem{
      batch,
      images,
      {.data = &one, .cols = images.planes, .col_stride = images.planes > 1 ? 0 : 1},
      to});
}

Operand dense_images(const void* data, DType dtype, Size size, const Worker& worker) {
  return {.data = data,
          .dtype = dtype,
          .on_host = worker.queue == nullptr,
          .rows = size.rows,
          .cols = size.cols,
          .plane_stride = size.rows * size.cols,
          .row_stride = size.cols,
          .batch_strides = {size.rows * size.cols}};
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
  pairs.weights.batch_strides[axis] = 0;
}

}  // namespace tilewise::ops
