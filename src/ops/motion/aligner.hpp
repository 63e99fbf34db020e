// Finds the motion between images and their references.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "core/motion.hpp"
#include "ops/call/worker.hpp"

namespace tilewise::ops {

class Aligner {
 public:
  Aligner(Size size, const AlignOptions& options, DType real, const Worker& worker);

  // Improves the ruling of each pair that is not settled. The regions are the images, and the
  // weights a mask. `needless` may tell a GPU that all are.
  void align(const Pairs& pairs, portable::Rulings rulings, portable::Skips needless = {}) const;

  // Writes the float32 mean of the cleaned images, as float32 matrices move them. The batch has at
  // most one axis.
  void average(const Pairs& frames, float* mean, portable::Skips needless) const;

 private:
  class Workspace;

  struct Prepared {
    portable::Frames frames;
    std::int64_t items = 0;
    const float* bands = nullptr;
  };

  [[nodiscard]] portable::Survey survey_of(int level, Size search) const;
  [[nodiscard]] bool is_copied(const Operand& images) const;
  [[nodiscard]] std::int64_t items_at_once(const Pairs& pairs, std::int64_t floats) const;
  portable::Planes planes_of(const Operand& images, std::int64_t items, Workspace& room) const;
  portable::Frames exposed(const Operand& images, const Operand& mask, std::int64_t items,
                           const portable::Frames& references, portable::Skips skips,
                           Workspace& room) const;
  const float* bands_of(portable::Bands step, std::int64_t items, float* spare,
                        Workspace& room) const;
  Prepared prepared_references(const Pairs& pairs, portable::Skips skips, Workspace& room) const;
  void align_piece(const Pairs& pairs, const Prepared& references, portable::Rulings rulings,
                   Workspace& room) const;

  Size size_;
  DType real_;
  Worker worker_;
  portable::Fit fit_;                      // Without its memory.
  std::vector<portable::Survey> surveys_;  // The same, from the coarsest on.
  std::int64_t spare_floats_ = 0;          // What any one step needs for an item.
};

}  // namespace tilewise::ops
