// Scores a large template at few positions, or at those that a transform has marked.
//
// A block computes one score at a time, straight from global memory: warps take the template's
// rows in turn, and lanes its columns.
#pragma once

#include "cuda/device/indexing.cuh"
#include "cuda/device/marks.cuh"
#include "cuda/device/sums.cuh"
#include "cuda/match/metrics.cuh"

namespace tilewise::device {

constexpr MatchDirectShape shape = TILEWISE_CONSTANTS;
constexpr int threads = MatchDirectShape::threads;
constexpr int warps = threads / warp_size;
using Real = TypeOf<shape.real>;

TILEWISE_DEVICE Real score_window(const MatchArguments& arguments, int item, int y, int x) {
  const Reader<shape.regions> regions(arguments.regions);
  const Reader<shape.templates> templates(arguments.templates);
  const auto* window = regions.item(item) + regions.offset(y, x);
  const auto* pattern = templates.item(item);
  const auto for_each_pair = [&](const auto& body) {
    for (int i = thread_index() / warp_size; i < arguments.template_rows; i += warps) {
      TILEWISE_UNROLL_BY(4)
      for (int j = thread_index() % warp_size; j < arguments.template_cols; j += warp_size) {
        body(window[regions.offset(i, j)], pattern[templates.offset(i, j)]);
      }
    }
  };

  if constexpr (is_centred(shape.metric)) {
    const auto window_pivot = convert<double>(*window);
    const auto pattern_pivot = convert<double>(*pattern);
    double products = 0;
    Moments of_window{};
    Moments of_pattern{};
    for_each_pair([&](auto r, auto t) {
      const double d = convert<double>(r) - window_pivot;
      const double e = convert<double>(t) - pattern_pivot;
      products += d * e;
      of_window.add(d);
      of_pattern.add(e);
    });
    const auto join = [](double value, int slot) {
      return sum_over_threads<threads>(value, shared_at<double>(0) + slot * warps);
    };
    of_window = {join(of_window.sum, 0), join(of_window.squares, 1)};
    of_pattern = {join(of_pattern.sum, 2), join(of_pattern.squares, 3)};
    const double share = 1.0 / arguments.template_rows / arguments.template_cols;
    const double covariance = join(products, 4) - of_window.sum * share * of_pattern.sum;
    const double pattern_spread = of_pattern.spread(share);
    if constexpr (shape.metric == metrics::zncc) {
      // Unlike in a tile, the template has not been brought to a safe scale.
      if (!is_measurable<double>(pattern_spread)) return not_a_number<Real>();
    }
    return static_cast<Real>(centred_score<shape.metric>(covariance, of_window, share,
                                                         pattern_spread, shape.skips_flat != 0));
  } else {
    LongSum<Real> total;
    for_each_pair([&](auto r, auto t) {
      total.add(add_term<shape.metric>(Real{}, convert<Real>(r), convert<Real>(t)));
    });
    return sum_over_threads<threads>(total.total(), shared_at<Real>(0));
  }
}

TILEWISE_DEVICE void store_score(const MatchArguments& arguments, Long output) {
  const Long row = output / arguments.out_cols;
  const Real score = score_window(arguments, static_cast<int>(row / arguments.out_rows),
                                  static_cast<int>(row % arguments.out_rows),
                                  static_cast<int>(output % arguments.out_cols));
  if (thread_index() == 0) static_cast<Real*>(arguments.result)[output] = score;
  sync_block();
}

// Marks lie close together, so blocks take turns at short runs of the outputs.
TILEWISE_DEVICE void store_marked_scores(const MatchArguments& arguments) {
  constexpr int run = 8;
  constexpr int at_once = 8;
  const auto* result = static_cast<const Real*>(arguments.result);
  unsigned char* found = shared_at<unsigned char>(MatchDirectShape::sums_bytes);
  const Long round = Long{block_count()} * threads;
  const auto output_of = [](Long first, int thread) {
    return first + (Long{thread / run} * block_count() + block_index()) * run + thread % run;
  };
  for (Long first = 0; first < arguments.outputs; first += at_once * round) {
    unsigned marked = 0;
    TILEWISE_UNROLL
    for (int k = 0; k < at_once; ++k) {
      const Long output = output_of(first + k * round, thread_index());
      if (output < arguments.outputs && is_marked(result + output)) marked |= 1U << k;
    }
    if (!any_in_block(marked != 0)) continue;
    found[thread_index()] = static_cast<unsigned char>(marked);
    sync_block();
    for (int thread = 0; thread < threads; ++thread) {
      for (int k = 0; found[thread] >> k != 0; ++k) {
        if ((found[thread] >> k & 1) != 0)
          store_score(arguments, output_of(first + k * round, thread));
      }
    }
  }
}

}  // namespace tilewise::device

using namespace tilewise;
using namespace tilewise::device;

TILEWISE_KERNEL(threads, 1)
match_direct(TILEWISE_PARAMETER MatchArguments arguments, TILEWISE_PARAMETER HostBytes<0>) {
  if constexpr (shape.only_marked != 0) {
    wait_for_previous_kernel();
    if (arguments.marks->has_marked_outputs != 0) store_marked_scores(arguments);
  } else {
    for (Long output = block_index(); output < arguments.outputs; output += block_count()) {
      store_score(arguments, output);
    }
  }
}
