// The variance of every window of a tile, at a cost that does not grow with the window.
#pragma once

#include "cpu/transform/plane.hpp"

namespace tilewise::cpu {

template <class Real>
struct Windows {
  Plane<Real> variances;     // 0 exactly where a window is flat.
  Plane<double> means;       // Without data if they are not wanted.
  Plane<double> mean_rests;  // What rounding has left out of the means of float64 pixels.
};

// The pixels are finite.
void measure_windows(const Plane<const float>& pixels, Size window, const Windows<float>& out);
void measure_windows(const Plane<const float>& pixels, Size window, const Windows<double>& out);
void measure_windows(const Plane<const double>& pixels, Size window, const Windows<double>& out);

}  // namespace tilewise::cpu
