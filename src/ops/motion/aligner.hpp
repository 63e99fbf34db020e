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

  // Improves the ruling of each pair. The regions are the images, and the weights a mask.
  void align(const Pairs& pairs, portable::Rulings rulings) const;

  // Writes the float32 mean of the cleaned images, as float32 matrices move them. The batch has at
  // most one axis.
  void average(const Pairs& frames, float* mean) const;

  // Only the CPU can tell, since the host never waits for a GPU.
  [[nodiscard]] bool are_settled(portable::Rulings rulings, std::int64_t count) const;

 private:
  class Workspace;

  // Frames, their pyramid, and for references another with their spikes.
  struct Prepared {
    portable::Frames frames;
    std::int64_t items = 0;
    const float* bands = nullptr;
    const float* spiky_bands = nullptr;
  };

  [[nodiscard]] std::int64_t items_at_once() const;
  portable::Planes planes_of(const Operand& images, std::int64_t items, Workspace& room) const;
  portable::Frames exposed(const Operand& images, const Operand& mask, std::int64_t items,
                           const portable::Frames& references, Workspace& room) const;
  const float* bands_of(const portable::Frames& frames, std::int64_t items, bool keeps_spikes,
                        Workspace& room) const;
  Prepared prepared_references(const Pairs& pairs, Workspace& room) const;
  void run_survey(portable::Survey survey) const;
  void align_piece(const Pairs& pairs, const Prepared& references, portable::Rulings rulings) const;

  Size size_;
  DType real_;
  Worker worker_;
  portable::Fit fit_;                      // Without its memory.
  std::vector<portable::Survey> surveys_;  // The same, from the coarsest on.
};

}  // namespace tilewise::ops
