// What the mathematics of motion is built on.
//
// Work on one item is done by a team: one thread on the CPU, a warp or a block on the GPU. All of
// its threads make the same calls and get the same results. Solo shows what a team offers.
#pragma once

#include "core/portable/arithmetic.hpp"
#include "core/portable/codes.hpp"

namespace tilewise::portable {

template <class Real>
Xy<Real> nowhere() {
  return {static_cast<Real>(nan("")), static_cast<Real>(nan(""))};
}

// Solves x + pull.x y = apart.x and y + pull.y x = apart.y: two equations, each divided by its own
// diagonal so that the pixels' scale cancels before it is squared. Gives NaN for a saddle.
template <class Real>
Xy<Real> solve_jointly(const Xy<Real>& apart, const Xy<Real>& pull) {
  const Real determinant = 1 - pull.x * pull.y;
  if (!(determinant > 0)) return nowhere<Real>();
  return Xy<Real>{apart.x - pull.x * apart.y, apart.y - pull.y * apart.x} * (1 / determinant);
}

template <class Real>
bool is_within_a_pixel(const Xy<Real>& offset) {
  return fabs(offset.x) < 1 && fabs(offset.y) < 1;
}

// Fisher's transform of a correlation, whose noise depends on the number of samples alone.
template <class Real>
Real fisher(Real correlation) {
  return log((1 + correlation) / (1 - correlation)) / 2;
}

template <class Real>
struct Candidate {
  Real merit;
  Long index;  // Negative for none.

  // Ties go to the first.
  [[nodiscard]] bool beats(const Candidate& other) const {
    return index >= 0 && (other.index < 0 || merit > other.merit ||
                          (merit == other.merit && index < other.index));
  }
};

struct Solo {
  static constexpr int size = 1;
  static constexpr int rank = 0;
  static constexpr int across = 1;  // How many of its threads share a row of an image.

  static bool any(bool condition) { return condition; }
  static double sum(double term) { return term; }
  // Replaces each term by its sum over the team.
  template <int count>
  static void add_up(float (& /*terms*/)[count]) {}
  template <class Real>
  static Candidate<Real> best(const Candidate<Real>& candidate) {
    return candidate;
  }
  // Lets each thread read what the others have written.
  static void sync() {}
};

// Where the results of a batch go: to three dense arrays.
struct Findings {
  void* shifts = nullptr;
  void* scores = nullptr;
  unsigned char* statuses = nullptr;
  int real_bytes = 0;

  template <class Real>
  [[nodiscard]] Xy<Real>& shift(Long item) const {
    return static_cast<Xy<Real>*>(shifts)[item];
  }
  template <class Real>
  [[nodiscard]] Real& score(Long item) const {
    return static_cast<Real*>(scores)[item];
  }
  [[nodiscard]] unsigned char& status(Long item) const { return statuses[item]; }

  // Whether it has a shift that is worth refining.
  [[nodiscard]] bool has_peak(Long item) const {
    return statuses[item] == tilewise::statuses::ok || statuses[item] == tilewise::statuses::weak;
  }

  [[nodiscard]] Findings from(Long item) const {
    return {static_cast<char*>(shifts) + 2 * item * real_bytes,
            static_cast<char*>(scores) + item * real_bytes, statuses + item, real_bytes};
  }
};

}  // namespace tilewise::portable
