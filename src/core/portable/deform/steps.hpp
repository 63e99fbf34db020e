// Every step of a DeformProblem, in the one order that host and kernels share.
#pragma once

#include "core/portable/deform/search.hpp"
#include "core/portable/deform/stop.hpp"
#include "core/portable/deform/verdict.hpp"

namespace tilewise::portable::deform {

template <template <class...> class List>
using Steps = List<TakeGauge, Reveal, MeasureShades, RemoveStop, Halve, PutGuess, SpreadGuess,
                   CutBands, Seed, Choose, Smooth, SumCells, Weigh, Solve, Blend, Judge, Report,
                   CutWindows, AddGuess, FindLost>;

// The others are steps over cells, as in motion/field.hpp, SumCells and TakeGauge.
template <class Step>
concept OverWindows = requires { typename Step::Sums; };

}  // namespace tilewise::portable::deform
