// Finding a field stop, whose outline would hold back every window that meets it. It is a wide area
// that is blank in both frames, beside a scene that is not. These are steps as in motion/field.hpp.
#pragma once

#include "core/portable/deform/scene.hpp"

namespace tilewise::portable::deform {

// The range of some of a block's pixels, in the reference (x) and in the image (y).
struct alignas(16) Shade {
  static constexpr int side = 8;

  Vector low;
  Vector high;

  [[nodiscard]] float range() const { return high.x - low.x; }
};

struct MeasureShades {
  Cells cells;  // The blocks, of which the last take what is left.
  Scenes scenes;
  Shade* shades = nullptr;
};

template <class Real>
void apply(const MeasureShades& step, Long item, int y, int x) {
  const auto range_in = [&](Long index, float& low, float& high) {
    const float* corner = step.scenes.row(index, y * Shade::side) + x * Shade::side;
    low = high = *corner;
    for (int i = 1; i < 16; ++i) {
      const float value = corner[Long{i / 4 * 2} * step.scenes.size.x + i % 4 * 2 + i / 4 % 2];
      low = min(low, value);
      high = max(high, value);
    }
  };
  Shade shade{};
  range_in(item, shade.low.x, shade.high.x);
  range_in(item + step.scenes.items, shade.low.y, shade.high.y);
  step.shades[step.cells.index(item, y, x)] = shade;
}

// Where the scene has nothing of the stop's brightness and the outline stays, the blocks along it
// lose the stop's pixels and those that it darkens. Otherwise only the blank blocks go.
struct RemoveStop {
  Cells cells;
  Scenes scenes;
  const Shade* shades = nullptr;
  const Gauge* gauges = nullptr;
};

// Visits the 5 x 5 blocks around one, with those at the edges repeated. Every block does this, and
// fixed bounds let a GPU's loads overlap.
template <class Visit>
TILEWISE_INLINE void visit_square(const RemoveStop& step, Long item, int y, int x,
                                  const Visit& visit) {
  for (int down = -2; down <= 2; ++down) {
    const Shade* row =
        step.shades + step.cells.index(item, clamped(y + down, 0, step.cells.rows - 1), 0);
    TILEWISE_UNROLL
    for (int across = -2; across <= 2; ++across)
      visit(row[clamped(x + across, 0, step.cells.cols - 1)]);
  }
}

inline float noise_of(float blank_range) { return 2 * blank_range + 1e-5F; }

// Whether one of those blocks holds nothing but the frame's noise, and another far more.
inline bool has_contrast(const RemoveStop& step, Long item, int y, int x) {
  float narrowest = 1e30F;
  float widest = 0;
  visit_square(step, item, y, x, [&](const Shade& shade) {
    narrowest = shade.range() < narrowest ? shade.range() : narrowest;
    widest = shade.range() > widest ? shade.range() : widest;
  });
  const Gauge& gauge = step.gauges[item];
  return widest >= 3 * noise_of(narrowest) &&
         narrowest <= 8 * static_cast<float>(gauge.noise * gauge.gain);
}

// What the blocks around one show of a stop.
class Surroundings {
 public:
  Surroundings(const RemoveStop& step, Long item, int y, int x)
      : step_(step), item_(item), y_(y), x_(x) {
    visit_square(step, item, y, x, [&](const Shade& shade) {
      if (shade.range() < blank_.range()) blank_ = shade;
    });
  }

  [[nodiscard]] Vector level() const { return (blank_.low + blank_.high) * 0.5F; }
  [[nodiscard]] float noise() const { return noise_of(blank_.range()); }

  // How far the scene keeps from the stop's brightness, or 0 if there is no stop.
  [[nodiscard]] float clearance() const {
    int plain = 0;  // Blank too, as the inside of a disc is.
    float clear = 0;
    float gaps = 0;
    for_each([&](const Shade& shade) {
      const float gap = max(shade.low.x - level().x, level().x - shade.high.x);
      if (!(gap > noise())) return;
      plain += shade.range() < 0.75F * noise() ? 1 : 0;
      clear += 1;
      gaps += gap;
    });
    return clear > static_cast<float>(2 * plain) && is_wide(3) ? gaps / clear : 0;
  }

  // Whether the middle block is of a blank area beside a dense scene, and not between sparse spots.
  [[nodiscard]] bool is_beside_scene() const {
    int busy = 0;
    for_each([&](const Shade& shade) { busy += shade.range() > 2 * noise() ? 1 : 0; });
    return busy >= 5 && is_wide(1);
  }

 private:
  template <class Visit>
  void for_each(const Visit& visit) const {
    const Cells& cells = step_.cells;
    for (int y = max(y_ - 2, 0); y < min(y_ + 3, cells.rows); ++y) {
      const Shade* row = step_.shades + cells.index(item_, y, 0);
      for (int x = max(x_ - 2, 0); x < min(x_ + 3, cells.cols); ++x) visit(row[x]);
    }
  }

  // Whether 3 x 3 blocks around one within `reach` are all blank, as grains of speckle are not.
  [[nodiscard]] bool is_wide(int reach) const {
    const int side = 2 * reach + 1;
    TILEWISE_ROLLED
    for (int i = 0; i < side * side; ++i) {
      const Xy<int> middle{x_ + i % side - reach, y_ + i / side - reach};
      bool is_blank = step_.cells.has(middle.y, middle.x);
      TILEWISE_ROLLED
      for (int k = 0; k < 9 && is_blank; ++k) {
        const Xy<int> at{middle.x + k % 3 - 1, middle.y + k / 3 - 1};
        if (!step_.cells.has(at.y, at.x)) continue;
        const Shade& shade = step_.shades[step_.cells.index(item_, at.y, at.x)];
        const Vector above = shade.high - level();
        const Vector below = level() - shade.low;
        is_blank = max(max(above.x, above.y), max(below.x, below.y)) < noise();
      }
      if (is_blank) return true;
    }
    return false;
  }

  const RemoveStop& step_;
  Long item_;
  int y_;
  int x_;
  Shade blank_{{}, {1e30F, 0}};
};

template <class Real>
void apply(const RemoveStop& step, Long item, int y, int x) {
  if (step.gauges[item].is_still || !has_contrast(step, item, y, x)) return;
  const Surroundings around(step, item, y, x);
  const Xy<int> end{x + 1 < step.cells.cols ? (x + 1) * Shade::side : step.scenes.size.x,
                    y + 1 < step.cells.rows ? (y + 1) * Shade::side : step.scenes.size.y};
  // `visit` gets both pixels, and how far the nearer and the farther one are from the stop's level.
  const auto for_pixels = [&](const auto& visit) {
    TILEWISE_ROLLED
    for (int row = y * Shade::side; row < end.y; ++row) {
      float* reference = step.scenes.row(item, row);
      float* image = step.scenes.row(item + step.scenes.items, row);
      for (int col = x * Shade::side; col < end.x; ++col) {
        const Vector offset{fabs(reference[col] - around.level().x),
                            fabs(image[col] - around.level().y)};
        visit(reference[col], image[col], min(offset.x, offset.y), max(offset.x, offset.y));
      }
    }
  };
  const float clearance = around.clearance();
  if (clearance == 0) {
    if (around.is_beside_scene())
      for_pixels(
          [](float& reference, float& image, float, float) { reference = image = missing(); });
    return;
  }
  int moved = 0;
  for_pixels([&](float&, float&, float nearer, float farther) {
    moved += nearer < around.noise() && farther > max(4 * around.noise(), clearance / 4) ? 1 : 0;
  });
  if (moved > 1) return;
  const float tolerance = max(around.noise(), 0.7F * clearance);
  for_pixels([&](float& reference, float& image, float, float farther) {
    if (farther < tolerance) reference = image = missing();
  });
}

}  // namespace tilewise::portable::deform
