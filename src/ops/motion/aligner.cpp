// Each image is cleaned (core/portable/motion/frames.hpp) and becomes a pyramid of bands. Surveys
// of the coarse levels give the starts (survey.hpp) for a fit (fit.hpp). Only an item that this
// does not settle gets surveys of the finer levels, and a second fit.
#include "ops/motion/aligner.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <ranges>
#include <utility>

#include "core/cutting.hpp"
#include "core/parallel.hpp"
#include "ops/motion/pairs.hpp"
#include "ops/motion/stacker.hpp"

namespace tilewise::ops {
namespace {

using portable::area_of;
using portable::Survey;
using portable::Xy;

constexpr std::int64_t coarse_pixels = 90 * 90;  // Levels up to this are surveyed at every turn.
constexpr std::int64_t wide_pixels = 180 * 180;  // And up to this at every shift.
constexpr int narrow_window = 96;
constexpr int narrow_margin = 16;
constexpr int turns = 9;
constexpr std::int64_t gpu_scratch_bytes = 512 << 20;  // For an item on each multiprocessor.
constexpr int band_side = 9;

// The difference of two Gaussians, with sigmas of 1 and 2.
std::array<float, band_side * band_side> band_mask() {
  std::array<float, band_side * band_side> mask{};
  for (const double sigma : {1.0, 2.0}) {
    const auto weight = [&](int i) {
      return std::exp(-std::pow((i - (band_side - 1) / 2.0) / sigma, 2) / 2);
    };
    double total = 0;
    for (int i = 0; i < band_side; ++i) total += weight(i);
    for (int i = 0; i < band_side * band_side; ++i) {
      mask[i] += static_cast<float>((sigma == 1 ? 1 : -1) * weight(i / band_side) *
                                    weight(i % band_side) / (total * total));
    }
  }
  return mask;
}

Batch batch_of(std::int64_t items) { return items > 1 ? Batch{1, {items}} : Batch{}; }
Size size_from(const Xy<int>& size) { return {size.y, size.x}; }

}  // namespace

// Scratch memory that lasts as long as this does.
class Aligner::Workspace {
 public:
  explicit Workspace(const Worker& worker) : worker_(worker) {}

  template <class T>
  T* hold(std::int64_t count) {
    held_.push_back(worker_.scratch(count * std::int64_t{sizeof(T)}));
    return static_cast<T*>(held_.back().get());
  }

 private:
  Worker worker_;
  std::vector<std::shared_ptr<void>> held_;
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

  for (int level = pyramids.levels - 1; level >= 0; --level) {
    fit_.most_cells = std::max(fit_.most_cells, fit_.grid(level).cells());
    const Xy<int> whole = pyramids.size_at(level);
    const bool is_coarse = surveys_.empty() || area_of(whole) <= coarse_pixels;
    const bool is_wide = is_coarse || area_of(whole) <= wide_pixels;
    // The rim lies beyond the search, and beyond an overlap of a fifth.
    const auto margin = [&](int side, std::int64_t wanted) {
      const std::int64_t most = is_wide ? std::int64_t{side} * 4 / 5 : narrow_margin;
      return static_cast<int>(std::min<std::int64_t>({(wanted >> level) + 2, most + 2, side}));
    };
    const auto window = [&](int side) { return is_wide ? side : std::min(side, narrow_window); };
    surveys_.push_back({.pyramids = {},
                        .level = level,
                        .window = {window(whole.x), window(whole.y)},
                        .margin = {margin(whole.x, search.cols), margin(whole.y, search.rows)},
                        .turns = options.model != Model::translation &&
                                         area_of(whole) <= (is_coarse ? wide_pixels : 0)
                                     ? turns
                                     : 1});
    if (is_coarse) ++fit_.coarse_surveys;
  }
}

bool Aligner::are_settled(portable::Rulings rulings, std::int64_t count) const {
  return worker_.queue == nullptr &&
         std::ranges::all_of(std::views::iota(std::int64_t{0}, count),
                             [&](std::int64_t item) { return rulings[item].is_settled; });
}

// A thread of the CPU takes one item through all steps, which keeps it in the cache.
std::int64_t Aligner::items_at_once() const {
  if (worker_.queue == nullptr) return 1;
  std::int64_t floats = 0;
  for (const Survey& survey : surveys_) {
    floats = std::max<std::int64_t>(
        floats,
        area_of(survey.region()) + survey.turns * (area_of(survey.window) + area_of(survey.map())));
  }
  floats += 3 * size_.rows * size_.cols;
  return std::max<std::int64_t>(gpu_scratch_bytes / (floats * std::int64_t{sizeof(float)}), 1);
}

// Other types, and rows that are not dense, are copied.
portable::Planes Aligner::planes_of(const Operand& images, std::int64_t items,
                                    Workspace& room) const {
  if (images.data == nullptr || (images.dtype == real_ && images.col_stride == 1)) {
    return {images.data, images.batch_strides[0], images.row_stride};
  }
  const Batch batch = batch_of(is_shared(images) ? 1 : items);
  Result copy{nullptr, real_, size_.rows, size_.cols};
  copy.data = room.hold<std::byte>(result_bytes(batch, copy));
  convert(batch, images, copy, worker_);
  return {copy.data, is_shared(images) ? 0 : copy.item_size(), size_.cols};
}

portable::Frames Aligner::exposed(const Operand& images, const Operand& mask, std::int64_t items,
                                  const portable::Frames& references, Workspace& room) const {
  const portable::Frames frames{planes_of(images, items, room), planes_of(mask, items, room),
                                xy_of(size_), room.hold<portable::Exposure>(items),
                                items > 1 ? 1 : 0};
  worker_.run(TeamProblem{portable::Expose{frames, references}, items, real_});
  return frames;
}

const float* Aligner::bands_of(const portable::Frames& frames, std::int64_t items,
                               bool keeps_spikes, Workspace& room) const {
  static const std::array mask = band_mask();
  const portable::Pyramids& pyramids = fit_.pyramids;
  auto* const bands = room.hold<float>(items * pyramids.pixels_before(pyramids.levels));
  Workspace own(worker_);
  // Even and odd levels take turns.
  auto* plain = own.hold<float>(items * pyramids.pixels_before(2));
  float* next = plain + items * pyramids.pixels_at(0);
  for (int level = 0; level < pyramids.levels; ++level) {
    const Xy<int> size = pyramids.size_at(level);
    const portable::Cells cells{items, size.y, size.x};
    if (level == 0) {
      worker_.run(FieldProblem{portable::Clean{cells, frames, keeps_spikes, plain}, real_});
    } else {
      worker_.run(FieldProblem{portable::Halve{cells, plain, pyramids.size_at(level - 1), next}});
      std::swap(plain, next);
    }
    worker_.run(CorrelateProblem{
        batch_of(items),
        dense_images(plain, DType::float32, size_from(size), worker_),
        {.data = mask.data(), .rows = band_side, .cols = band_side, .row_stride = band_side},
        {bands + items * pyramids.pixels_before(level), DType::float32, size.y, size.x},
        {band_side / 2, band_side / 2},
        {Boundary::reflect}});
  }
  return bands;
}

Aligner::Prepared Aligner::prepared_references(const Pairs& pairs, Workspace& room) const {
  Prepared own;
  own.items = is_shared(pairs.templates) && is_shared(pairs.weights) ? 1 : pairs.batch.count();
  own.frames = exposed(pairs.templates, pairs.weights, own.items, {}, room);
  own.bands = bands_of(own.frames, own.items, false, room);
  const bool has_no_spikes = worker_.queue == nullptr && own.frames.exposure(0).spikes == 0;
  own.spiky_bands = has_no_spikes ? own.bands : bands_of(own.frames, own.items, true, room);
  return own;
}

void Aligner::run_survey(Survey survey) const {
  const std::int64_t items = survey.pyramids.items;
  Workspace room(worker_);
  survey.regions = room.hold<float>(items * area_of(survey.region()));
  survey.templates = room.hold<float>(items * survey.turns * area_of(survey.window));
  auto* const maps = room.hold<float>(items * survey.turns * area_of(survey.map()));
  survey.maps = maps;
  worker_.run(TeamProblem{portable::CutSurvey{survey}, items});

  Pairs pairs{{},
              dense_images(survey.regions, DType::float32, size_from(survey.region()), worker_),
              dense_images(survey.templates, DType::float32, size_from(survey.window), worker_)};
  append_axis(pairs, items, pairs.regions.pixels(), survey.turns * pairs.templates.pixels());
  append_axis(pairs, survey.turns, 0, pairs.templates.pixels());
  worker_.run(MatchProblem{pairs.batch,
                           pairs.regions,
                           pairs.templates,
                           {maps, DType::float32, survey.map().y, survey.map().x},
                           Metric::product});
  worker_.run(TeamProblem{portable::ReadSurvey{survey}, items});
}

void Aligner::align_piece(const Pairs& pairs, const Prepared& references,
                          portable::Rulings rulings) const {
  const std::int64_t items = pairs.batch.count();
  Workspace room(worker_);
  const portable::Frames frames =
      exposed(pairs.regions, pairs.weights, items, references.frames, room);
  portable::Fit fit = fit_;
  fit.pyramids.items = items;
  fit.pyramids.reference_items = references.items;
  fit.pyramids.images = bands_of(frames, items, false, room);
  fit.pyramids.references = references.bands;
  fit.pyramids.spiky_references = references.spiky_bands;
  fit.pyramids.exposures = frames.exposures;
  auto* const leads = room.hold<portable::Lead>(items * std::ssize(surveys_));
  fit.leads = leads;
  fit.rulings = rulings;
  fit.matches = room.hold<portable::CellMatch>(items * fit.most_cells);
  fit.likenesses = room.hold<float>(portable::Fit::numbers_a_cell * items *
                                    fit.cells_before(fit.pyramids.levels));

  for (Survey survey : surveys_) {
    survey.pyramids = fit.pyramids;
    survey.rulings = rulings;
    survey.leads = leads + items * fit.surveys++;
    run_survey(survey);
    fit.is_last = fit.surveys == std::ssize(surveys_);
    if (fit.surveys != fit.coarse_surveys && !fit.is_last) continue;
    worker_.run(TeamProblem{fit, items});
    if (are_settled(rulings, items)) break;
  }
  worker_.run(TeamProblem{portable::Score{frames, references.frames, rulings}, items, real_});
}

void Aligner::align(const Pairs& pairs, portable::Rulings rulings) const {
  for_each_piece(pairs, cuda::max_items, 1, [&](const Pairs& line, std::int64_t start) {
    Workspace room(worker_);
    const bool shares_reference = is_shared(line.templates) && is_shared(line.weights);
    const Prepared shared = shares_reference ? prepared_references(line, room) : Prepared{};
    const auto align_range = [&](std::int64_t begin, std::int64_t end) {
      for_each_piece(items_of(line, begin, end - begin), items_at_once(), 1,
                     [&](const Pairs& piece, std::int64_t first) {
                       const portable::Rulings own = rulings.from(start + begin + first);
                       if (are_settled(own, piece.batch.count())) return;
                       Workspace own_room(worker_);
                       align_piece(piece,
                                   shares_reference ? shared : prepared_references(piece, own_room),
                                   own);
                     });
    };
    if (worker_.queue != nullptr || line.batch.rank == 0) return align_range(0, line.batch.count());
    parallel_for(line.batch.count(), 20.0 * static_cast<double>(line.regions.pixels()),
                 align_range);
  });
}

void Aligner::average(const Pairs& frames, float* mean) const {
  const Result result{mean, DType::float32, size_.rows, size_.cols};
  Stacker stacker(1, frames.batch.count(), result, Interpolation::linear, worker_);
  for_each_piece(
      frames, Stacker::frames_at_once(result, worker_), 1, [&](const Pairs& few, std::int64_t) {
        const std::int64_t count = few.batch.count();
        const auto [cols, rows] = xy_of(size_);
        Workspace room(worker_);
        auto* const cleaned = room.hold<float>(count * result.item_size());
        worker_.run(FieldProblem{portable::Clean{{count, rows, cols},
                                                 exposed(few.regions, few.weights, count, {}, room),
                                                 false,
                                                 cleaned},
                                 real_});
        Pairs stack{{}, dense_images(cleaned, DType::float32, size_, worker_), few.templates};
        stack.regions.planes = count;
        stack.templates.plane_stride = std::exchange(stack.templates.batch_strides[0], 0);
        stacker.add(stack);
      });
}

}  // namespace tilewise::ops
