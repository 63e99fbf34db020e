// The steps that a team takes, a thread an item.
#include <cstdint>
#include <variant>

#include "core/dispatch.hpp"
#include "core/interrupt.hpp"
#include "core/motion.hpp"
#include "core/parallel.hpp"
#include "cpu/backend.hpp"
#include "cpu/fourier/fourier.hpp"
#include "cpu/motion/pixels.hpp"

namespace tilewise::cpu {
namespace {

struct Thread : portable::Solo {
  // Steps synchronise between their passes over an image.
  static void sync() { stop_if_interrupted(); }

  template <bool may_turn>
  static void tally_cells(const portable::CellReader& reader, const portable::CellGrid& grid,
                          portable::CellMatch* matches) {
    cpu::tally_cells(reader, grid, matches);
  }

  static void correlate(float* line, float* others, int count, std::int64_t length) {
    const auto fourier = Fourier<float>::of(length / 2);
    fourier->transform(line, line);
    for (float* other = others; other < others + count * length; other += length) {
      fourier->transform(other, other);
      fourier->correlate_spectra(line, other, other);
    }
  }
};

template <class Step>
void run_step(const Step& step, const TeamProblem& problem) {
  constexpr double item_nanoseconds = 200'000;
  parallel_for(problem.items, item_nanoseconds, [&](std::int64_t begin, std::int64_t end) {
    with_real_type(problem.real, [&]<class Real>(std::type_identity<Real>) {
      for (std::int64_t item = begin; item < end; ++item)
        portable::apply<Real>(step, Thread{}, item);
    });
  });
}

void run_step(const portable::Bands& step, const TeamProblem& problem) {
  make_bands(step, problem.items, problem.real);
}

}  // namespace

void run(const TeamProblem& problem) {
  std::visit([&](const auto& step) { run_step(step, problem); }, problem.step);
}

}  // namespace tilewise::cpu
