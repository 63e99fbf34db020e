// A survey searches one level of the pyramids for where to start a fit. A team cuts a region and
// templates, correlates them by Fourier transforms, and reads the peaks.
//
// Each is laid out as one line, row after row. The zeros at one end of a row also pad the other end
// of the next, and the last rows wrap around to the first.
#pragma once

#include "core/portable/motion/alignment.hpp"

namespace tilewise::portable {

// What a survey found.
struct Lead {
  Motion best;
  Motion nearest;  // To no motion, of the peaks that are about as high.
  float strength = 0;
  float sign = 1;  // Negative if the contrast is reversed.
  int level = 0;
  bool is_unique = false;
};

struct Survey {
  static constexpr double turn_step = 0.0436;  // 2.5°

  Pyramids pyramids;
  int level = 0;
  Xy<int> window{};          // The size of the templates, which show the middle of the reference.
  Xy<int> margin{};          // By which the region exceeds them.
  int turns = 1;             // One template each. The first is upright.
  bool heeds_sensor = true;  // Whether it leaves out what is alike without any motion.
  Long length = 0;           // Of a line: a power of two that holds `line()`.
  Skips skips{};
  float* lines = nullptr;  // Of each item the region, and the templates, which become maps.
  Lead* leads = nullptr;

  [[nodiscard]] float* lines_of(Long item) const { return lines + item * (1 + turns) * length; }
  [[nodiscard]] Xy<int> region() const { return window + margin * 2; }
  [[nodiscard]] Xy<int> map() const { return {2 * margin.x + 1, 2 * margin.y + 1}; }
  [[nodiscard]] Xy<int> corner() const {
    const Xy<int> spare = pyramids.size_at(level) - window;
    return {spare.x / 2, spare.y / 2};
  }
  [[nodiscard]] Xy<int> line() const {
    const auto along = [](int inner, int rim, int spare) {
      return max(inner + rim + min(rim, spare - spare / 2), 2 * rim + 1);
    };
    const Xy<int> spare = pyramids.size_at(level) - window;
    return {along(window.x, margin.x, spare.x), along(window.y, margin.y, spare.y)};
  }
  static double sine(int turn) { return turn_step * (turn % 2 == 0 ? -turn / 2 : (turn + 1) / 2); }
};

inline Long area_of(const Xy<int>& size) { return Long{size.x} * size.y; }

// Nine pixels around one, less their mean. They lie 3 apart, where a band's are independent.
struct Neighbours {
  float values[9];
  float variance = 0;

  Neighbours(const Plane& plane, int y, int x) {
    const float own = plane.row(y)[x];
    const bool is_inside = y >= 3 && x >= 3 && y < plane.size.y - 3 && x < plane.size.x - 3;
    float sum = 0;
    for (int i = 0; i < 9; ++i) {
      const Xy<int> at{x + 3 * (i % 3 - 1), y + 3 * (i / 3 - 1)};
      const float value = is_inside ? plane.row(at.y)[at.x] : plane.at(at.y, at.x);
      values[i] = isnan(value) ? own : value;
      sum += values[i];
    }
    for (float& value : values) {
      value -= sum * (1.0F / 9);
      variance += value * value * (1.0F / 9);
    }
  }

  // 0 for a missing pixel.
  [[nodiscard]] float levelled(float floor) const {
    return isnan(variance) ? 0 : values[4] / sqrt(variance + floor);
  }

  // 0 where two images are alike without any motion, which may be the sensor's doing.
  [[nodiscard]] float freedom_from(const Neighbours& other) const {
    float product = 0;
    for (int i = 0; i < 9; ++i) product += values[i] * other.values[i] * (1.0F / 9);
    const float likeness =
        product / sqrt((variance + least_variance) * (other.variance + least_variance));
    return likeness > 0.7F ? max(0.95F - likeness, 0.0F) * 4 : 1;
  }
};

// Writes `pixel(y, x)` for the part of a rectangle that lies inside the image, and scales it to
// this root mean square.
template <class Team, class Pixel>
void cut_rectangle(const Team& team, const Xy<int>& image, const Xy<int>& corner,
                   const Xy<int>& size, float scale, float* out, int pitch, const Pixel& pixel) {
  const auto for_each_inside = [&](const auto& body) {
    const int bottom = min(size.y, image.y - corner.y);
    const int right = min(size.x, image.x - corner.x);
    TILEWISE_ROLLED
    for (int y = max(-corner.y, 0) + team.rank / Team::across; y < bottom;
         y += Team::size / Team::across) {
      TILEWISE_ROLLED
      for (int x = max(-corner.x, 0) + team.rank % Team::across; x < right; x += Team::across)
        body(out[Long{y} * pitch + x], corner.y + y, corner.x + x);
    }
  };
  Mean square;
  for_each_inside([&](float& value, int y, int x) {
    value = pixel(y, x);
    square.add(value * value);
  });
  scale /= sqrt(static_cast<float>(square.of(team)) + 1e-3F);
  for_each_inside([&](float& value, int, int) { value *= scale; });
}

template <class Team>
void cut_lines(const Survey& survey, const Team& team, Long item) {
  const Plane image = survey.pyramids.image(item, survey.level);
  const Plane reference = survey.pyramids.reference(item, survey.level);
  const int pitch = survey.line().x;
  float* const region = survey.lines_of(item);
  float* const upright = region + survey.length;
  for (Long i = team.rank; i < (1 + survey.turns) * survey.length; i += Team::size) region[i] = 0;
  team.sync();

  const auto floor_of = [&](const Plane& plane) {
    Mean logarithm;
    sample_pixels(team, plane.size, 1 << 9, [&](int y, int x) {
      const float variance = Neighbours(plane, y, x).variance;
      if (!isnan(variance)) logarithm.add(log(variance + least_variance));
    });
    return ample_variance * exp(static_cast<float>(logarithm.of(team)));
  };
  const Xy<float> floors{floor_of(image), floor_of(reference)};
  // The transforms multiply by half of their length.
  cut_rectangle(team, image.size, survey.corner() - survey.margin, survey.region(),
                2 / static_cast<float>(survey.length), region, pitch,
                [&](int y, int x) { return Neighbours(image, y, x).levelled(floors.x); });
  cut_rectangle(team, image.size, survey.corner(), survey.window, 1, upright, pitch,
                [&](int y, int x) {
                  const Neighbours around(reference, y, x);
                  return around.levelled(floors.y) *
                         (survey.heeds_sensor ? around.freedom_from(Neighbours(image, y, x)) : 1);
                });
  team.sync();

  TILEWISE_ROLLED
  for (int turn = 1; turn < survey.turns; ++turn) {
    const Motion back = Motion::turn(-Survey::sine(turn), centre_of(survey.window), {0, 0});
    TILEWISE_ROLLED
    for (int i = team.rank; i < area_of(survey.window); i += Team::size) {
      const Xy<int> to{i % survey.window.x, i / survey.window.x};
      const Xy<double> from = back.at({1.0 * to.x, 1.0 * to.y});
      const float value = Plane{upright, {pitch, survey.window.y}}.between(
          {static_cast<float>(from.x), static_cast<float>(from.y)});
      upright[turn * survey.length + Long{to.y} * pitch + to.x] = isnan(value) ? 0 : value;
    }
  }
  team.sync();
}

template <class Team>
class SurveyReader {
 public:
  SurveyReader(const Survey& survey, const Team& team, Long item)
      : survey_(survey),
        team_(team),
        map_(survey.map()),
        size_(survey.pyramids.size_at(survey.level)),
        first_(survey.corner() - survey.margin),
        pitch_(survey.line().x),
        maps_(survey.lines_of(item) + survey.length),
        pixels_(static_cast<float>(area_of(survey.window))) {}

  [[nodiscard]] Lead lead() {
    Candidate<float> highest{0, -1};
    Candidate<float> lowest{0, -1};
    for_each_position([&](int turn, int y, int x) {
      const float value = height(turn, y, x);
      if (value > highest.merit) highest = {value, 0};
      if (-value > lowest.merit) lowest = {-value, 0};
    });
    highest = team_.best(highest);
    lowest = team_.best(lowest);
    // Reversed contrast must be recognised, or its side lobe would pass for the peak.
    if (lowest.merit > 1.3F * highest.merit) sign_ = -1;
    const float floor = 0.6F * (sign_ > 0 ? highest.merit : lowest.merit);

    Candidate<float> best{0, -1};
    int peaks = 0;
    for_each_peak(floor, [&](const Peak& peak, Long index) {
      if (peak.top > best.merit) best = {peak.top, index};
      if (peak.turn == 0) ++peaks;
    });
    best = team_.best(best);
    if (best.index < 0) return {};
    Candidate<float> nearest{-3e38F, best.index};
    for_each_peak(floor, [&](const Peak& peak, Long index) {
      const auto turned = static_cast<float>(Survey::sine(peak.turn));
      const Candidate<float> own{-peak.shift.squared() - turned * turned * pixels_, index};
      if (peak.top >= tie * best.merit && own.beats(nearest)) nearest = own;
    });

    // Fisher's transform makes levels comparable.
    const float perfect = sqrt(pixels_ / 1.25F);
    return {motion_at(best.index),
            motion_at(team_.best(nearest).index),
            perfect * fisher(min(best.merit / perfect, 0.98F)),
            sign_,
            survey_.level,
            team_.sum(peaks) <= 1};
  }

 private:
  static constexpr float tie = 0.88F;

  struct Peak {
    int turn;
    Xy<float> shift;
    float top;
  };

  // The sum of products over about its standard deviation, with a bias against small overlaps.
  [[nodiscard]] float height(int turn, int y, int x) const {
    const Xy<int> first = first_ + Xy<int>{x, y};
    const auto overlap =
        static_cast<float>(min(first.x + survey_.window.x, size_.x) - max(first.x, 0)) *
        static_cast<float>(min(first.y + survey_.window.y, size_.y) - max(first.y, 0));
    return sum(turn, y, x) / sqrt(overlap + pixels_ / 4);
  }
  [[nodiscard]] float sum(int turn, int y, int x) const {
    return sign_ * maps_[turn * survey_.length + Long{y} * pitch_ + x];
  }

  // All but the rim.
  template <class Body>
  void for_each_position(const Body& body) const {
    TILEWISE_ROLLED
    for (int turn = 0; turn < survey_.turns; ++turn) {
      TILEWISE_ROLLED
      for (int y = 1 + team_.rank / Team::across; y < map_.y - 1; y += Team::size / Team::across) {
        TILEWISE_ROLLED
        for (int x = 1 + team_.rank % Team::across; x < map_.x - 1; x += Team::across)
          body(turn, y, x);
      }
    }
  }

  template <class Body>
  void for_each_peak(float floor, const Body& body) const {
    const float least_sum = floor * sqrt(pixels_ / 4);
    for_each_position([&](int turn, int y, int x) {
      if (sum(turn, y, x) < least_sum) return;
      const float own = height(turn, y, x);
      if (!(own > floor)) return;
      TILEWISE_ROLLED
      for (int i = 0; i < 9; ++i) {
        if (height(turn, y + i / 3 - 1, x + i % 3 - 1) > own) return;
      }
      body(peak_at(turn, y, x), (Long{turn} * map_.y + y) * map_.x + x);
    });
  }

  // From a parabola along each axis.
  [[nodiscard]] TILEWISE_APART Peak peak_at(int turn, int y, int x) const {
    const float own = height(turn, y, x);
    float top = own;
    const auto offset = [&](float before, float after) {
      const float place = (after - before) / (2 * max(2 * own - before - after, 1e-9F));
      top += place * (after - before) / 4;
      return place;
    };
    const Xy<float> shift{static_cast<float>(x - survey_.margin.x) +
                              offset(height(turn, y, x - 1), height(turn, y, x + 1)),
                          static_cast<float>(y - survey_.margin.y) +
                              offset(height(turn, y - 1, x), height(turn, y + 1, x))};
    return {turn, shift, top};
  }

  [[nodiscard]] TILEWISE_APART Motion motion_at(Long index) const {
    const Long row = index / map_.x;
    const Peak peak = peak_at(static_cast<int>(row / map_.y), static_cast<int>(row % map_.y),
                              static_cast<int>(index % map_.x));
    const Xy<int> corner = survey_.corner();
    return Motion::turn(Survey::sine(peak.turn),
                        centre_of(survey_.window) + Xy<double>{1.0 * corner.x, 1.0 * corner.y},
                        {peak.shift.x, peak.shift.y})
        .scaled(1 << survey_.level);
  }

  const Survey& survey_;
  const Team& team_;
  Xy<int> map_;
  Xy<int> size_;
  Xy<int> first_;  // The region's corner in the image.
  int pitch_;
  const float* maps_;
  float pixels_;
  float sign_ = 1;
};

// `team.correlate(line, others, count, length)` spoils the line, and replaces each of the others by
// length / 2 times Σ other[j] line[k + j], where the line repeats with its sign changed.
template <class Real, class Team>
void apply(const Survey& survey, const Team& team, Long item) {
  if (survey.skips[item]) return;
  cut_lines(survey, team, item);
  team.correlate(survey.lines_of(item), survey.lines_of(item) + survey.length, survey.turns,
                 survey.length);
  const Lead lead = SurveyReader<Team>(survey, team, item).lead();
  if (team.rank == 0) survey.leads[item] = lead;
}

}  // namespace tilewise::portable
