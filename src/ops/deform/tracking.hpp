// What `track` has to do, and its arrays as both of its methods read them.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "core/deform/problem.hpp"
#include "core/motion.hpp"
#include "ops/call/worker.hpp"

namespace tilewise::ops {

// The checked options.
struct Tracking {
  Size size;  // Of the images.
  Size search;
  Size rim;     // Of the search, for a single pass.
  Size margin;  // From the images' edges to the outermost windows.
  Size count;   // Of the vectors.
  Lattice lattice;
  Lattice guess_lattice;
  Metric metric = Metric::zncc;
  Refine refine = Refine::deform;
  bool validates = true;
};

// Items along at most one batch axis. The mask (`pairs.weights`) and the guess may have no data.
struct TrackedItems {
  Pairs pairs;
  Operand guess;
  portable::FieldResults results;
  DType real = DType::float32;
};

// Whether a single pass needs no copy of the frames.
inline bool is_read_in_place(const Tracking& tracking, const TrackedItems& items) {
  return tracking.refine != Refine::deform && tracking.rim == tracking.margin &&
         items.pairs.weights.data == nullptr && items.guess.data == nullptr &&
         items.pairs.regions.planes == 1;
}

deform::Grid grid_of(const Lattice& lattice, std::int64_t items, Size count);

// Holds the copies that it makes of some items' arrays.
class Copies {
 public:
  Copies(const TrackedItems& items, const Worker& worker) : items_(items), worker_(worker) {}

  // Images of the type to compute in, with dense rows, in grey, and NaN under the mask.
  Operand frames(const Operand& images);

  // The guess at each cell of a grid, or null.
  const deform::Vector* guess(const Lattice& lattice, const deform::Grid& grid);

 private:
  void* hold(std::int64_t bytes) { return held_.emplace_back(worker_.scratch(bytes)).get(); }
  const double* guess_in_float64();

  const TrackedItems& items_;
  const Worker& worker_;
  std::vector<std::shared_ptr<void>> held_;
  const void* mask_ = nullptr;
};

portable::Frames frames_of(const Operand& images);

void track_in_one_pass(const Tracking& tracking, const TrackedItems& items, const Worker& worker);
void track_by_deformation(const Tracking& tracking, const TrackedItems& items,
                          const Worker& worker);

}  // namespace tilewise::ops
