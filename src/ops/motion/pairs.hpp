// What `locate`, `track` and `align` do to their two inputs, and where they put what they find.
#pragma once

#include <cstdint>

#include "core/motion.hpp"
#include "ops/call/inputs.hpp"
#include "ops/call/worker.hpp"

namespace tilewise::ops {

// Throws unless both have the same rows and columns.
void check_same_size(const Input& images, const Input& reference);

// Throws for a metric that cannot locate.
void check_metric(Metric metric);

inline Pairs pairs_of(const Arrays& arrays) {
  return {arrays.batch, arrays.inputs[0], arrays.inputs[1], arrays.inputs[2]};
}

// Throws unless the mask has the rows and columns of the images that it lies on.
Input mask_input(const ConstView& mask, const Input& images);

// The same input with its last batch axis, if it has one, as the planes of an item.
Input movie_of(Input input);

// Whether all items have the same one.
inline bool is_shared(const Operand& images) { return images.batch_strides == BatchStrides{}; }

// Writes the sums of the images' planes densely, as float32 or float64.
void convert(const Batch& batch, const Operand& images, const Result& to, const Worker& worker);

// Dense images in the worker's memory, along one batch axis.
Operand dense_images(const void* data, DType dtype, Size size, const Worker& worker);

// Three dense arrays.
portable::Findings findings_at(void* shifts, void* scores, void* statuses, DType real);

// A call's results: shift, score and status.
portable::Findings findings_of(const Arrays& arrays);

// Adds a batch axis after the others, unless its extent is 1.
void append_axis(Pairs& pairs, std::int64_t extent, std::int64_t region_stride,
                 std::int64_t template_stride);

}  // namespace tilewise::ops
