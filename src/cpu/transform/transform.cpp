// The order of the work. The spectra of a group of masks are computed once, and then each tile of
// each image meets them all. Tiles that stay in doubt get a second, more precise round.
#include "cpu/transform/transform.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

#include "core/dispatch.hpp"
#include "core/parallel.hpp"
#include "cpu/transform/tile.hpp"

namespace tilewise::cpu {
namespace {

// A sum of fewer terms is allowed so few roundings that even noise would be in doubt.
constexpr std::int64_t min_terms = 64;

constexpr std::int64_t min_group_bytes = 2 << 20;
constexpr std::int64_t max_group_bytes = 16 << 20;

// Threads may share a tile of this many points.
constexpr std::int64_t min_shared_points = 1 << 17;

template <class Out>
class Transformer {
 public:
  Transformer(const TransformProblem& problem, const TransformPlan& plan, Items items)
      : problem_(problem),
        plan_(plan),
        items_(items),
        sets_(Sets::of(problem, items.count)),
        tiles_(sets_.images.count() * plan.outputs.per_item()),
        result_bytes_(items.count * problem.result.item_size() * std::int64_t{sizeof(Out)}) {}

  void run() const {
    const Round<Out> first(problem_, plan_, false);
    const std::int64_t masks = sets_.masks.count();
    const std::int64_t group_bytes =
        std::clamp(result_bytes_ / 4, min_group_bytes, max_group_bytes);
    const std::int64_t group = part_length(masks, divide_up(group_bytes, line_bytes()));
    const auto run_sets = [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t set = begin; set < end; ++set) {
        for (std::int64_t mask = 0; mask < masks; mask += group) {
          run_group(first,
                    {items_.first + sets_.sets.item(set), mask, std::min(group, masks - mask)});
        }
      }
    };
    // Threads take sets if they are enough to go round, and else the tiles of each.
    const std::int64_t count = sets_.sets.count();
    if (count < std::min<std::int64_t>(4 * thread_count(), tiles_ * group))
      return run_sets(0, count);
    share(count, tiles_ * masks, 3 + group, run_sets);
  }

 private:
  struct Group {
    std::int64_t first_item;  // Of its set.
    std::int64_t first_mask;
    std::int64_t masks;
  };

  // One tile under one mask, of which the masks count innermost.
  struct Job {
    std::int64_t number;
    std::optional<double> error;  // Of its last round, if it needs another.
  };

  [[nodiscard]] std::int64_t line_bytes() const {
    return 2 * plan_.points * std::int64_t{sizeof(Out)};
  }

  // Threads take tasks of their own, unless large tiles would then leave some idle or take too much
  // memory. The loops inside each task are then the parallel ones.
  template <class Body>
  void share(std::int64_t count, std::int64_t tiles, std::int64_t lines, const Body& body) const {
    const std::int64_t threads = thread_count();
    const bool is_too_large =
        count < 4 * threads || threads * lines * line_bytes() > 2 * result_bytes_;
    if (plan_.points >= min_shared_points && is_too_large) return body(0, count);
    parallel_for(count, static_cast<double>(tiles) * plan_.tile_cycles * nanoseconds_a_cycle, body);
  }

  void run_group(const Round<Out>& first, const Group& group) const {
    std::vector<Job> jobs(tiles_ * group.masks);
    for (std::int64_t i = 0; i < std::ssize(jobs); ++i) jobs[i].number = i;
    run_round(first, group, jobs);
    std::erase_if(jobs, [](const Job& job) { return !job.error; });
    if (!jobs.empty()) run_round(Round<double>(problem_, plan_, true), group, jobs);
  }

  template <class Real>
  void run_round(const Round<Real>& round, const Group& group, std::vector<Job>& jobs) const {
    const auto item_of = [&](std::int64_t image, std::int64_t mask) {
      return group.first_item + sets_.images.item(image) +
             sets_.masks.item(group.first_mask + mask);
    };
    const std::int64_t spectra = 2 * plan_.points * std::ssize(round.splits);
    const std::int64_t terms = problem_.masks.pixels();
    const Line<Real> all_spectra(group.masks * spectra, 3);
    const Scratch<Out> all_weights(group.masks * terms + slack);
    std::vector<Mask<Out, Real>> masks(group.masks);
    for (const Job& job : jobs) {
      const std::int64_t i = job.number % group.masks;
      masks[i].weights = &all_weights[i * terms];
      masks[i].spectra = &all_spectra[i * spectra];
    }
    share(group.masks, 1, 0, [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t i = begin; i < end; ++i) {
        if (masks[i].weights != nullptr) masks[i].prepare(round, item_of(0, i));
      }
    });
    share(std::ssize(jobs), 1, 3 * sizeof(Real) / sizeof(Out),
          [&](std::int64_t begin, std::int64_t end) {
            Tile<Out, Real> tile(round, group.masks > 1);
            for (std::int64_t i = begin; i < end; ++i) {
              const std::int64_t number = jobs[i].number / group.masks;
              const std::int64_t mask = jobs[i].number % group.masks;
              const TileCursor cursor(plan_.outputs, number);
              const std::int64_t item = item_of(cursor.item(), mask);
              if (i == begin || jobs[i - 1].number / group.masks != number)
                tile.load(item, cursor.rect());
              Out* const result =
                  static_cast<Out*>(from_item(problem_.result, item - items_.first).data);
              jobs[i].error = tile.solve(masks[mask], result, jobs[i].error.value_or(0));
            }
          });
  }

  const TransformProblem& problem_;
  const TransformPlan& plan_;
  Items items_;
  Sets sets_;
  std::int64_t tiles_;  // Of all images of a set.
  std::int64_t result_bytes_;
};

double least_of(std::span<const Way> ways) {
  return std::ranges::min(ways, {}, &Way::nanoseconds).nanoseconds;
}

bool may_beat(const TransformProblem& problem, double nanoseconds) {
  return (problem.masks.pixels() >= min_terms || is_centred(code_of(problem.metric))) &&
         least_transform_cycles(problem) * nanoseconds_a_cycle < nanoseconds;
}

}  // namespace

double least_nanoseconds(const TransformProblem& problem, std::span<const Way> direct) {
  double least = least_of(direct);
  if (!may_beat(problem, least)) return least;
  for (const TransformPlan& plan : plan_transforms(problem))
    least = std::min(least, plan.cycles * nanoseconds_a_cycle);
  return least;
}

Choice choose_with_transforms(std::string_view name, const TransformProblem& problem,
                              std::span<const Way> direct) {
  const double quickest = least_of(direct);
  const bool may_win = may_beat(problem, quickest);
  if (problem.metric == Metric::sad || !(may_win || is_plan_watched())) {
    const std::size_t way = choose(name, direct);
    return {way, std::nullopt, direct[way].nanoseconds};
  }
  const std::vector<TransformPlan> plans = plan_transforms(problem);
  std::vector<std::string> names(plans.size());
  std::vector<Way> ways(direct.begin(), direct.end());
  for (std::size_t i = 0; i < plans.size(); ++i) {
    if (is_plan_watched())
      names[i] = fmt::format("transform-{}x{}", plans[i].tile.rows, plans[i].tile.cols);
    ways.push_back({names[i], plans[i].cycles * nanoseconds_a_cycle + (may_win ? 0 : quickest)});
  }
  const std::size_t way = choose(name, ways);
  if (way < direct.size()) return {way, std::nullopt, ways[way].nanoseconds};
  return {way, plans[way - direct.size()], ways[way].nanoseconds};
}

void transform_items(const TransformProblem& problem, const TransformPlan& plan, Items items) {
  with_real_type(problem.result.dtype, [&]<class Out>(std::type_identity<Out>) {
    Transformer<Out>(problem, plan, items).run();
  });
}

}  // namespace tilewise::cpu
