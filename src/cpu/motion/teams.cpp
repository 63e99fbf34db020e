// The steps that a team takes, a thread an item.
#include <cstdint>
#include <variant>

#include "core/dispatch.hpp"
#include "core/interrupt.hpp"
#include "core/motion.hpp"
#include "core/parallel.hpp"
#include "cpu/backend.hpp"

namespace tilewise::cpu {
namespace {

// Steps synchronise between their passes over an image.
struct Interruptibly : portable::Solo {
  static void sync() { stop_if_interrupted(); }
};

}  // namespace

void run(const TeamProblem& problem) {
  constexpr double item_nanoseconds = 500'000;
  parallel_for(problem.items, item_nanoseconds, [&](std::int64_t begin, std::int64_t end) {
    with_real_type(problem.real, [&]<class Real>(std::type_identity<Real>) {
      for (std::int64_t item = begin; item < end; ++item) {
        std::visit([&](const auto& step) { portable::apply<Real>(step, Interruptibly{}, item); },
                   problem.step);
      }
    });
  });
}

}  // namespace tilewise::cpu
