// The parts of `align` that read every pixel, and so are compiled for each SIMD target.
#pragma once

#include <cstdint>

#include "core/portable/motion/bands.hpp"
#include "core/portable/motion/tally.hpp"
#include "tilewise/dtype.hpp"

namespace tilewise::cpu {

void make_bands(const portable::Bands& step, std::int64_t items, DType real);

void tally_cells(const portable::CellReader& reader, const portable::CellGrid& grid,
                 portable::CellMatch* matches);

}  // namespace tilewise::cpu
