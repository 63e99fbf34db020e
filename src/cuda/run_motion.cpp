// As run.cpp, for the problems of core/motion.hpp.
#include "cuda/motion.hpp"
#include "cuda/plan_motion.hpp"
#include "cuda/runtime/launch.hpp"

namespace tilewise::cuda {
namespace {

// Maps that do not fit on the chip are scored in pieces of this size, which stay in the L2 cache.
constexpr std::int64_t map_scratch_bytes = 16 << 20;

template <class Arguments>
void launch(const Job<Arguments>& job, const Queue& queue) {
  launch(job.plan, &job.arguments, nullptr, queue);
}

void find_peaks(const LocateProblem& problem, const Queue& queue) {
  if (const auto job = plan_on_chip(problem, limits(queue.device))) return launch(*job, queue);
  std::shared_ptr<void> scores;
  for_each_piece(problem.pairs, map_scratch_bytes / problem.map_bytes(), max_batch_axes,
                 [&](const Pairs& piece, std::int64_t first) {
                   // The first piece is the largest.
                   if (!scores) {
                     scores = allocate_scratch(piece.batch.count() * problem.map_bytes(), queue);
                   }
                   const LocateProblem part = problem.part(piece, first);
                   run(part.matching(scores.get()), queue);
                   launch(plan_peaks(part, scores.get()), queue);
                 });
}

}  // namespace

void run(const LocateProblem& problem, const Queue& queue) {
  for_each_piece(problem.pairs, max_items, max_batch_axes,
                 [&](const Pairs& piece, std::int64_t first) {
                   const LocateProblem part = problem.part(piece, first);
                   find_peaks(part, queue);
                   if (part.refine == Refine::gradient)
                     launch(plan_refinement(part, limits(queue.device)), queue);
                 });
}

void run(const FieldProblem& problem, const Queue& queue) {
  std::visit([&](const auto& step) { launch(plan(problem), &step, nullptr, queue); }, problem.step);
}

void run(const HalveProblem& problem, const Queue& queue) { launch(plan(problem), queue); }
void run(const FitProblem& problem, const Queue& queue) { launch(plan(problem), queue); }

}  // namespace tilewise::cuda
