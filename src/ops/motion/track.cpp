#include <algorithm>
#include <array>
#include <limits>

#include "core/cutting.hpp"
#include "core/parallel.hpp"
#include "ops/call/call.hpp"
#include "ops/deform/tracking.hpp"
#include "ops/motion/gaps.hpp"
#include "ops/motion/pairs.hpp"
#include "tilewise/motion.hpp"

namespace tilewise {
namespace {

// The default of a single pass also gives the lattice of any wider search that deforms.
constexpr std::int64_t single_search = 8;
constexpr std::int64_t deforming_search = 32;
constexpr std::int64_t least_deformed_side = 24;

// The best position must not be on the rim, so the rim lies one pixel beyond the search.
std::int64_t beyond(std::int64_t search) { return search == 0 ? 0 : search + 1; }

// Offers a search that leaves about half of each side to the window.
[[noreturn]] void fail_to_fit(const ops::Input& images, Size given_window, Size given_search,
                              Size region) {
  const auto search_in = [](std::int64_t side, std::int64_t wanted) {
    return std::min(wanted, std::max<std::int64_t>(side / 4 - 1, side >= 5 ? 1 : 0));
  };
  const Size search(search_in(images.item.rows, given_search.rows),
                    search_in(images.item.cols, given_search.cols));
  const Size window(std::min(given_window.rows, images.item.rows - 2 * beyond(search.rows)),
                    std::min(given_window.cols, images.item.cols - 2 * beyond(search.cols)));
  ops::check_not_empty(images);
  if (search == Size(0)) {
    fail_value("images has shape {}; a side along which to search needs at least 5 pixels",
               describe(images.view->shape));
  }
  fail_value(
      "images has shape {}, but window {} and search {} need at least {}; window {} and search {} "
      "fit",
      describe(images.view->shape), describe(given_window), describe(given_search),
      describe(region), describe(window), describe(search));
}

ops::Tracking checked(const ops::Input& images, const TrackOptions& options) {
  const bool deforms = options.refine == Refine::deform;
  const Size size(images.item.rows, images.item.cols);
  const Size window = options.window;
  const Size search = options.search.value_or(deforms ? deforming_search : single_search);
  ops::check_metric(options.metric);
  ops::check_size("window", window, 1);
  ops::check_size("search", search, 0);
  const Size step = options.step.value_or(
      Size(std::max<std::int64_t>(window.rows / 2, 1), std::max<std::int64_t>(window.cols / 2, 1)));
  ops::check_size("step", step, 1);
  if (search == Size(0)) fail_value("search is 0; it must be at least 1 along one axis");

  const Size near =
      deforms ? Size(std::min(search.rows, single_search), std::min(search.cols, single_search))
              : search;
  const Size margin(beyond(near.rows), beyond(near.cols));
  const Size region(window.rows + 2 * margin.rows, window.cols + 2 * margin.cols);
  if (region.rows > size.rows || region.cols > size.cols)
    fail_to_fit(images, window, options.search.value_or(near), region);
  const Lattice lattice{static_cast<double>(region.cols - 1) / 2,
                        static_cast<double>(region.rows - 1) / 2, step, window};
  // The filters would leave too little of so small an image.
  const bool is_too_small = deforms && std::min(size.rows, size.cols) < least_deformed_side;
  return {.size = size,
          .search = search,
          .rim = {beyond(std::min(search.rows, size.rows - window.rows)),
                  beyond(std::min(search.cols, size.cols - window.cols))},
          .margin = margin,
          .count = {(size.rows - region.rows) / step.rows + 1,
                    (size.cols - region.cols) / step.cols + 1},
          .lattice = lattice,
          .guess_lattice = options.guess_lattice.value_or(lattice),
          .metric = options.metric,
          .refine = is_too_small ? Refine::gradient : options.refine,
          .validates = options.validate};
}

// Its planes are the last axis, as those of points are.
ops::Input guess_input(const TrackOptions& options, const ops::Tracking& tracking) {
  const ConstView& guess = *options.guess;
  const Dims& shape = guess.shape;
  const bool is_matrix =
      shape.size() >= 3 && shape[-3] == 1 && shape[-1] == 3 && (shape[-2] == 2 || shape[-2] == 3);
  if (!is_matrix && (shape.size() < 3 || shape[-1] != 2)) {
    fail_value(
        "guess has shape {}; it must be an earlier field, a shift (x, y), or matrices from align",
        describe(shape));
  }
  ConstView pairs = guess;
  pairs.shape[-1] = 2;
  ops::Input input = ops::points_input(pairs, "guess");
  input.view = &guess;
  input.item.planes = shape[-1];
  input.may_stay_on_host = is_matrix || input.item.pixels() == 1;
  if (input.may_stay_on_host) return input;
  ops::check_field(input, tracking.guess_lattice);
  if (!options.guess_lattice && Size(input.item.rows, input.item.cols) != tracking.count) {
    fail_value(
        "guess has shape {}, and this call {} vectors; pass the whole field, which tells where its "
        "own stand",
        describe(shape), describe(tracking.count));
  }
  return input;
}

void write_centres(const Lattice& lattice, const Result& centres, const ops::Worker& worker) {
  const std::array<double, 6> matrix{static_cast<double>(lattice.step.cols), 0,        lattice.x, 0,
                                     static_cast<double>(lattice.step.rows), lattice.y};
  worker.run(GridProblem{{}, ops::matrices_input(view(matrix.data(), {2, 3})).item, centres});
}

// Copies of frames and pyramids take some 20 to 50 bytes a pixel.
std::int64_t items_at_once(const ops::Tracking& tracking, const ops::TrackedItems& items,
                           const ops::Worker& worker) {
  constexpr std::int64_t gpu_pixels = 1 << 23;
  if (ops::is_read_in_place(tracking, items)) return std::numeric_limits<std::int64_t>::max();
  return worker.queue != nullptr ? gpu_pixels / items.pairs.regions.pixels() : 1;
}

void solve(const ops::Tracking& tracking, const TrackOptions& options, const Arrays& arrays,
           const ops::Worker& worker) {
  constexpr std::int64_t small_pixels = 1 << 18;
  const auto& results = arrays.results;
  ops::TrackedItems all{{arrays.batch, arrays.inputs[0], arrays.inputs[1]},
                        {},
                        {ops::findings_of(arrays), results[3].data, results[4].data},
                        results[0].dtype};
  if (options.mask) all.pairs.weights = arrays.inputs[2];
  if (options.guess) all.guess = arrays.inputs[arrays.input_count - 1];
  const std::int64_t at_once = items_at_once(tracking, all, worker);
  const auto solve_piece = [&](const Pairs& piece, std::int64_t first) {
    ops::TrackedItems items{piece, all.guess,
                            all.results.from(first * tracking.count.rows * tracking.count.cols),
                            all.real};
    if (options.guess) {
      advance(items.guess, arrays.batch.offset(all.guess.batch_strides, first));
      items.guess.batch_strides = {
          piece.batch.rank > 0 ? all.guess.batch_strides[arrays.batch.rank - 1] : 0};
    }
    (tracking.refine == Refine::deform ? ops::track_by_deformation : ops::track_in_one_pass)(
        tracking, items, worker);
  };
  for_each_piece(
      all.pairs, std::numeric_limits<std::int64_t>::max(), 1,
      [&](const Pairs& line, std::int64_t start) {
        const auto solve_range = [&](std::int64_t begin, std::int64_t end) {
          for_each_piece(items_of(line, begin, end - begin), at_once, 1,
                         [&](const Pairs& piece, std::int64_t first) {
                           solve_piece(piece, start + begin + first);
                         });
        };
        // Threads share the steps of a large pair, and take small ones whole.
        const std::int64_t pixels = line.regions.pixels();
        if (worker.queue != nullptr || at_once > 1 || pixels > small_pixels || line.batch.rank == 0)
          return solve_range(0, line.batch.count());
        parallel_for(line.batch.count(), 50.0 * static_cast<double>(pixels), solve_range);
      });
}

}  // namespace

Field track(const ConstView& images, const ConstView& reference, const TrackOptions& options,
            const Context& context) {
  return named("track", [&] {
    // The reference may have fewer batch axes, so the colours' axis counts from the end.
    std::optional<int> colours = context.channel_axis;
    const ops::Input moved =
        ops::with_colours_as_planes(ops::image_input("images", images, colours));
    if (colours) colours = *moved.channel_axis - images.shape.size();
    const ops::Input fixed =
        ops::with_colours_as_planes(ops::image_input("reference", reference, colours));
    if (moved.item.planes != fixed.item.planes || moved.item.planes == 0) {
      fail_value("images has {} colours and reference {}; they need the same, and at least one",
                 moved.item.planes, fixed.item.planes);
    }
    ops::check_same_size(moved, fixed);
    const ops::Tracking tracking = checked(moved, options);
    const auto with_inputs = [&](const auto& use) -> Field {
      if (!options.mask && !options.guess) return use({moved, fixed});
      if (!options.mask) return use({moved, fixed, guess_input(options, tracking)});
      const ops::Input mask = ops::mask_input(*options.mask, moved);
      return options.guess ? use({moved, fixed, mask, guess_input(options, tracking)})
                           : use({moved, fixed, mask});
    };
    return with_inputs([&](ops::Inputs inputs) {
      const auto [rows, cols] = tracking.count;
      const auto output = [&](const Dims& shape) {
        return ops::compared(shape, moved, fixed, context);
      };
      const ops::Output vectors = output({rows, cols, 2});
      constexpr std::string_view purpose = "for every image on every reference";
      ops::broadcast_batches(inputs, purpose);  // Its error comes before any allocation.

      // The centres have no batch, and are written where the images are.
      ops::Input one_image = moved;
      one_image.batch_axes = 0;
      Context in_place = context;
      in_place.device.reset();
      in_place.out.reset();
      const ops::Call centres({one_image}, {vectors}, in_place);
      const ops::Call call(inputs,
                           {vectors,
                            output({rows, cols}),
                            {{rows, cols}, DType::uint8},
                            output({rows, cols, 2, 2}),
                            vectors},
                           context, purpose);
      call.home().run_together([&](const ops::Worker& home) {
        centres.solve(
            [&](const Arrays& arrays, const ops::Worker& worker) {
              write_centres(tracking.lattice, arrays.results[0], worker);
            },
            home);
        call.solve([&](const Arrays& arrays,
                       const ops::Worker& worker) { solve(tracking, options, arrays, worker); },
                   home);
      });
      return Field{centres.result(0), call.result(0), call.result(1),  call.result(2),
                   call.result(3),    call.result(4), tracking.lattice};
    });
  });
}

}  // namespace tilewise
