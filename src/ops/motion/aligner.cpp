// Each image becomes a pyramid of bands (core/portable/motion/bands.hpp). A survey of the coarsest
// level (survey.hpp) gives the start for a glance (fit.hpp). Only an item that this does not settle
// gets surveys of all levels, and a fit with all cells. A GPU is sent every step, and its blocks
// skip the settled items.
#include "ops/motion/aligner.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <span>
#include <utility>

#include "core/cutting.hpp"
#include "core/parallel.hpp"
#include "ops/motion/pairs.hpp"

namespace tilewise::ops {
namespace {

using portable::area_of;
using portable::Skips;
using portable::Survey;
using portable::Xy;

constexpr std::int64_t coarse_pixels = 90 * 90;  // Levels up to this are surveyed at every turn.
constexpr std::int64_t wide_pixels = 180 * 180;  // And up to this at every shift.
constexpr int narrow_window = 92;                // With its margins it fills a transform.
constexpr int narrow_margin = 16;
constexpr int turns = 9;
constexpr std::int64_t match_floats = sizeof(portable::CellMatch) / sizeof(float);

Batch batch_of(std::int64_t items) { return items > 1 ? Batch{1, {items}} : Batch{}; }

bool shares_reference(const Pairs& pairs) {
  return is_shared(pairs.templates) && is_shared(pairs.weights);
}

}  // namespace

// Scratch memory that lasts as long as this does. Each piece of a batch gets that of the last.
class Aligner::Workspace {
 public:
  explicit Workspace(const Worker& worker) : worker_(worker) {}

  template <class T>
  T* hold(std::int64_t count) {
    if (in_use_ == blocks_.size()) blocks_.emplace_back();
    auto& [memory, bytes] = blocks_[in_use_++];
    if (const std::int64_t wanted = count * std::int64_t{sizeof(T)}; wanted > bytes) {
      memory.reset();
      memory = worker_.scratch(bytes = wanted);
    }
    return static_cast<T*>(memory.get());
  }

  void start_again() { in_use_ = 0; }

 private:
  Worker worker_;
  std::vector<std::pair<std::shared_ptr<void>, std::int64_t>> blocks_;
  std::size_t in_use_ = 0;
};

Aligner::Aligner(Size size, const AlignOptions& options, DType real, const Worker& worker)
    : size_(size), real_(real), worker_(worker) {
  portable::Pyramids& pyramids = fit_.pyramids;
  pyramids.size = xy_of(size);
  // A long strip is halved further, or its survey would be huge.
  const auto is_halved = [&](int level) {
    const int side = std::min(pyramids.size.x, pyramids.size.y) >> level;
    return side >= (pyramids.pixels_at(level) > wide_pixels ? 16 : 48);
  };
  for (pyramids.levels = 1; is_halved(pyramids.levels - 1);) ++pyramids.levels;
  const Size search = options.search.value_or(size);
  fit_.model = code_of(options.model);
  fit_.search = {static_cast<double>(search.cols), static_cast<double>(search.rows)};

  portable::CellRoom& room = fit_.room;
  for (int level = pyramids.levels - 1; level >= 0; --level) {
    const int cells = portable::CellGrid(pyramids.size_at(level), level, room.most_along).cells();
    room.most_cells = std::max(room.most_cells, cells);
    room.starts[level] = std::exchange(room.all_cells, room.all_cells + cells);
    const Survey& survey = surveys_.emplace_back(survey_of(level, search));
    spare_floats_ = std::max<std::int64_t>(spare_floats_, (1 + survey.turns) * survey.length);
    if (surveys_.size() == 1 || pyramids.pixels_at(level) <= coarse_pixels) ++fit_.coarse_surveys;
  }
  spare_floats_ = std::max<std::int64_t>(
      {spare_floats_, pyramids.pixels_at(1) + pyramids.pixels_at(2),
       match_floats * room.most_cells + std::int64_t{room.numbers_a_cell} * room.all_cells});
}

Survey Aligner::survey_of(int level, Size search) const {
  const Xy<int> whole = fit_.pyramids.size_at(level);
  const bool is_coarse = level == fit_.pyramids.levels - 1 || area_of(whole) <= coarse_pixels;
  const bool is_wide = is_coarse || area_of(whole) <= wide_pixels;
  // The rim lies beyond the search, and beyond an overlap of a fifth.
  const auto margin = [&](int side, std::int64_t wanted) {
    const std::int64_t most = is_wide ? std::int64_t{side} * 4 / 5 : narrow_margin;
    return static_cast<int>(std::min<std::int64_t>({(wanted >> level) + 2, most + 2, side}));
  };
  const auto window = [&](int side) { return is_wide ? side : std::min(side, narrow_window); };
  const bool tries_turns =
      fit_.model != models::translation && is_coarse && area_of(whole) <= wide_pixels;
  Survey survey{.pyramids = fit_.pyramids,
                .level = level,
                .window = {window(whole.x), window(whole.y)},
                .margin = {margin(whole.x, search.cols), margin(whole.y, search.rows)},
                .turns = tries_turns ? turns : 1};
  constexpr std::uint64_t shortest = 512;
  survey.length = static_cast<Long>(
      std::bit_ceil(std::max(static_cast<std::uint64_t>(area_of(survey.line())), shortest)));
  return survey;
}

// Other types and rows that are not dense are, and colours are added up on the way.
bool Aligner::is_copied(const Operand& images) const {
  return images.data != nullptr &&
         (images.planes > 1 || images.dtype != real_ || images.col_stride != 1);
}

// Each item needs so many floats, besides the copies. A thread of the CPU takes one through all
// steps, which keeps it in the cache.
std::int64_t Aligner::items_at_once(const Pairs& pairs, std::int64_t floats) const {
  constexpr std::int64_t gpu_bytes = 240 << 20;
  constexpr std::int64_t wave = 128;  // Blocks that a large card runs side by side.
  if (worker_.queue == nullptr) return 1;
  std::int64_t bytes = floats * std::int64_t{sizeof(float)};
  for (const Operand* images : {&pairs.regions, &pairs.templates, &pairs.weights}) {
    if (is_copied(*images) && !is_shared(*images)) bytes += images->pixels() * size_of(real_);
  }
  const std::int64_t items = std::max<std::int64_t>(gpu_bytes / bytes, 1);
  return items > wave ? items / wave * wave : items;
}

portable::Planes Aligner::planes_of(const Operand& images, std::int64_t items,
                                    Workspace& room) const {
  if (!is_copied(images)) return {images.data, images.batch_strides[0], images.row_stride};
  const Batch batch = batch_of(is_shared(images) ? 1 : items);
  Result copy{nullptr, real_, size_.rows, size_.cols};
  copy.data = room.hold<std::byte>(result_bytes(batch, copy));
  convert(batch, images, copy, worker_);
  return {copy.data, is_shared(images) ? 0 : copy.item_size(), size_.cols};
}

portable::Frames Aligner::exposed(const Operand& images, const Operand& mask, std::int64_t items,
                                  const portable::Frames& references, Skips skips,
                                  Workspace& room) const {
  const portable::Frames frames{planes_of(images, items, room), planes_of(mask, items, room),
                                xy_of(size_), room.hold<portable::Exposure>(items),
                                items > 1 ? 1 : 0};
  worker_.run(TeamProblem{portable::Expose{frames, references, skips}, items, real_});
  return frames;
}

// `spare` has room for two levels below the finest, in which odd and even ones take turns.
const float* Aligner::bands_of(portable::Bands step, std::int64_t items, float* spare,
                               Workspace& room) const {
  const portable::Pyramids& pyramids = fit_.pyramids;
  auto* const bands = room.hold<float>(items * pyramids.pixels_before(pyramids.levels));
  for (int level = 0; level < pyramids.levels; ++level) {
    step.bands = bands + items * pyramids.pixels_before(level);
    step.halves =
        level + 1 < pyramids.levels ? spare + level % 2 * items * pyramids.pixels_at(1) : nullptr;
    worker_.run(TeamProblem{step, items, step.is_raw ? real_ : DType::float32});
    step.is_raw = false;
    step.frames.size = pyramids.size_at(level + 1);
    step.frames.pixels = {step.halves, area_of(step.frames.size), step.frames.size.x};
    step.frames.mask = {};
  }
  return bands;
}

Aligner::Prepared Aligner::prepared_references(const Pairs& pairs, Skips skips,
                                               Workspace& room) const {
  Prepared own;
  own.items = shares_reference(pairs) ? 1 : pairs.batch.count();
  own.frames = exposed(pairs.templates, pairs.weights, own.items, {}, skips, room);
  auto* const spare =
      room.hold<float>(2 * own.items * (fit_.pyramids.pixels_at(1) + fit_.pyramids.pixels_at(2)));
  own.bands = bands_of({.frames = own.frames, .first_spiky = own.items, .skips = skips},
                       2 * own.items, spare, room);
  return own;
}

void Aligner::align_piece(const Pairs& pairs, const Prepared& references, portable::Rulings rulings,
                          Workspace& room) const {
  const std::int64_t items = pairs.batch.count();
  const Skips skips = rulings.settled();
  const portable::Frames frames =
      exposed(pairs.regions, pairs.weights, items, references.frames, skips, room);
  auto* const spare = room.hold<float>(items * spare_floats_);
  auto* const leads = room.hold<portable::Lead>(items * std::ssize(surveys_));
  portable::Fit fit = fit_;
  fit.pyramids.items = items;
  fit.pyramids.reference_items = references.items;
  fit.pyramids.images = bands_of({.frames = frames, .skips = skips}, items, spare, room);
  fit.pyramids.references = references.bands;
  fit.pyramids.exposures = frames.exposures;
  fit.leads = leads;
  fit.rulings = rulings;
  fit.room.matches = reinterpret_cast<portable::CellMatch*>(spare);
  fit.room.numbers = spare + items * fit.room.most_cells * match_floats;

  for (const bool is_glance : {true, false}) {
    fit.is_glance = is_glance;
    fit.surveys = 0;
    fit.coarse_surveys = is_glance ? 1 : fit_.coarse_surveys;
    for (Survey survey : std::span(surveys_).first(is_glance ? 1 : surveys_.size())) {
      survey.pyramids = fit.pyramids;
      survey.heeds_sensor = !is_glance;
      survey.skips = rulings.placed();
      survey.lines = spare;
      survey.leads = leads + items * fit.surveys++;
      worker_.run(TeamProblem{survey, items});
    }
    worker_.run(fit.model == models::translation ? TeamProblem{portable::FitOf<2>{fit}, items}
                                                 : TeamProblem{portable::FitOf<6>{fit}, items});
  }
  worker_.run(TeamProblem{portable::Score{frames, references.frames, rulings}, items, real_});
}

void Aligner::align(const Pairs& pairs, portable::Rulings rulings, Skips needless) const {
  for_each_piece(pairs, cuda::max_items, 1, [&](const Pairs& line, std::int64_t start) {
    Workspace lasting(worker_);
    const bool shares = shares_reference(line);
    const Prepared shared = shares ? prepared_references(line, needless, lasting) : Prepared{};
    const std::int64_t pyramid = fit_.pyramids.pixels_before(fit_.pyramids.levels);
    const std::int64_t at_once =
        items_at_once(line, spare_floats_ + pyramid + (shares ? 0 : 5 * pyramid / 2));
    const auto align_range = [&](std::int64_t begin, std::int64_t end) {
      Workspace room(worker_);
      for_each_piece(items_of(line, begin, end - begin), at_once, 1,
                     [&](const Pairs& piece, std::int64_t first) {
                       const portable::Rulings own = rulings.from(start + begin + first);
                       if (worker_.queue == nullptr && own[0].is_settled) return;
                       room.start_again();
                       align_piece(
                           piece, shares ? shared : prepared_references(piece, own.settled(), room),
                           own, room);
                     });
    };
    if (worker_.queue != nullptr || line.batch.rank == 0) return align_range(0, line.batch.count());
    parallel_for(line.batch.count(), 4.0 * static_cast<double>(line.regions.pixels()), align_range);
  });
}

// Each piece has a mean of its own, which joins that of the earlier ones as a frame would.
void Aligner::average(const Pairs& frames, float* mean, Skips needless) const {
  static constexpr std::array<float, 6> identity{1, 0, 0, 0, 1, 0};
  constexpr std::int64_t cpu_pixels = 1 << 22;
  const std::int64_t pixels = frames.regions.pixels();
  const std::int64_t at_once =
      worker_.queue != nullptr ? items_at_once(frames, pixels) : divide_up(cpu_pixels, pixels);
  const auto stack = [&](float* planes, std::int64_t count, Operand matrices, Operand weights,
                         float* to, Interpolation interpolation) {
    Operand images = dense_images(planes, DType::float32, size_, worker_);
    images.planes = count;
    worker_.run(MeanProblem{{},
                            images,
                            matrices,
                            weights,
                            {to, DType::float32, size_.rows, size_.cols},
                            interpolation});
  };
  Workspace room(worker_);
  for_each_piece(frames, at_once, 1, [&](const Pairs& few, std::int64_t first) {
    const std::int64_t count = few.batch.count();
    room.start_again();
    auto* const own_mean = room.hold<float>((1 + count) * pixels);
    float* const cleaned = own_mean + pixels;
    worker_.run(TeamProblem{
        portable::Bands{.frames = exposed(few.regions, few.weights, count, {}, needless, room),
                        .skips = needless,
                        .cleaned = cleaned},
        count, real_});
    Operand matrices = few.templates;
    matrices.planes = count;
    matrices.plane_stride = std::exchange(matrices.batch_strides[0], 0);
    const std::array<float, 2> weights{static_cast<float>(count), static_cast<float>(first)};
    stack(cleaned, count, matrices, {.data = weights.data(), .col_stride = 0},
          first == 0 ? mean : own_mean, Interpolation::linear);
    if (first == 0) return;
    convert({}, dense_images(mean, DType::float32, size_, worker_),
            {cleaned, DType::float32, size_.rows, size_.cols}, worker_);
    stack(own_mean, 2,
          {.data = identity.data(), .rows = 2, .cols = 3, .plane_stride = 0, .row_stride = 3},
          {.data = weights.data(), .cols = 2}, mean, Interpolation::nearest);
  });
}

}  // namespace tilewise::ops
