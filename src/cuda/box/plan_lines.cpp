// Boxes of any size, as a pass down the columns and one along the rows.
//
// A pass takes outputs in groups of 32, whose windows share a core of whole blocks of 32 terms. The
// cores are themselves sliding sums, over the blocks' totals: the same problem, 32 times smaller.
#include "cuda/box/plan_lines.hpp"

#include <algorithm>
#include <utility>

#include "core/spans.hpp"
#include "cuda/box/parameters.hpp"

namespace tilewise::cuda {
namespace {

using device::line_group;

// Up to so many loads, a thread sums the middle of its windows itself. On an H100 that saves an
// eighth of the time at 97 loads, and costs a twentieth at 161.
constexpr std::int64_t max_middle_loads = 130;

// Enough threads to fill any GPU, for the terms that all windows share.
constexpr std::int64_t wanted_tasks = 1 << 17;

constexpr std::int64_t least_scratch_bytes = 16 << 20;

bool needs_cores(std::int64_t window, std::int64_t length, Boundary boundary) {
  const std::int64_t period = period_of(length, boundary);
  return std::min(window - line_group, period != 0 ? 3 * period / 2 : length) > max_middle_loads;
}

// The rows of `operand`, in some items of a batch.
struct Lines {
  Batch batch;
  Operand operand;
  std::int64_t first_item = 0;
  std::int64_t items = 0;
  Extension extension{Boundary::nearest};
  std::int64_t fill_weight = 1;
};

// Lines in scratch memory, as an array [item, term, line].
Lines side_by_side(const void* data, int type, std::int64_t items, std::int64_t lines,
                   std::int64_t length) {
  return {.batch = {.rank = 1, .extents = {items}},
          .operand = {.data = data,
                      .dtype = static_cast<DType>(type),
                      .on_host = false,
                      .rows = lines,
                      .cols = length,
                      .row_stride = 1,
                      .col_stride = lines,
                      .batch_strides = {lines * length}},
          .items = items};
}

struct Windows {
  std::int64_t length = 0;
  std::int64_t start = 0;  // Of the first.
  std::int64_t count = 0;
};

struct Destination {
  void* data = nullptr;
  int type = types::float32;
  std::int64_t item_stride = 0;
  std::int64_t line_stride = 1;
  std::int64_t step = 1;  // 1 if the lines are dense.
  bool turns = true;
  double area = 0;  // To divide by, unless it is 0.
};

// Making one queues the work for its cores.
class SlidingSums {
 public:
  SlidingSums(const Lines& lines, const Windows& windows, int sum, const Queue& queue)
      : lines_(lines), windows_(windows), sum_(sum), queue_(queue) {
    if (needs_cores(windows.length, lines.operand.cols, lines.extension.boundary)) find_cores();
  }

  // `first` is the first output of a group.
  void write(std::int64_t first, std::int64_t count, const Destination& to) const {
    Job<device::BoxLinesArguments> job{};
    device::BoxLinesShape shape = prepare(job.arguments, divide_up(count, line_group));
    shape.result = to.type;
    shape.short_window = windows_.length < line_group ? narrow(windows_.length) : 0;
    shape.turns = to.turns ? 1 : 0;
    shape.mean = to.area != 0 ? 1 : 0;
    device::BoxLinesArguments& arguments = job.arguments;
    arguments.result = to.data;
    arguments.result_item_stride = to.item_stride;
    arguments.result_line_stride = to.line_stride;
    arguments.result_step = to.step;
    arguments.area = to.area;
    arguments.start = windows_.start + first;
    arguments.window = narrow(windows_.length);
    arguments.outputs = narrow(count);
    if (cores_) {
      arguments.cores = static_cast<const std::byte*>(cores_.get()) +
                        first / line_group * lines_.operand.rows * device::bytes_of(sum_);
      arguments.core_groups = narrow(groups());
      arguments.core_terms = narrow(core_blocks() * line_group);
    }
    job.plan = plan_of("box_lines", shape, arguments);
    launch(job, queue_);
  }

 private:
  [[nodiscard]] std::int64_t groups() const { return divide_up(windows_.count, line_group); }
  [[nodiscard]] std::int64_t core_blocks() const { return windows_.length / line_group - 1; }
  [[nodiscard]] std::int64_t all_lines() const { return lines_.items * lines_.operand.rows; }

  device::BoxLinesShape prepare(device::LinesArguments& arguments, std::int64_t line_tasks) const {
    Described input = describe(lines_.batch, lines_.operand, 1);
    input.access.layout = device::layouts::strided;
    arguments = {.input = input.source,
                 .fill = lines_.extension.fill,
                 .fill_weight = narrow(lines_.fill_weight),
                 .first_item = narrow(lines_.first_item),
                 .length = narrow(lines_.operand.cols),
                 .tasks = all_lines() * line_tasks,
                 .lines = narrow(lines_.operand.rows),
                 .groups = narrow(line_tasks)};
    return {.input = input.access,
            .sum = sum_,
            .result = sum_,
            .boundary = code_of(lines_.extension.boundary)};
  }

  static Plan plan_of(std::string_view kernel, const device::BoxLinesShape& shape,
                      const device::LinesArguments& arguments) {
    return {.kernel = specialise(kernel, shape),
            .blocks = narrow(divide_up(arguments.tasks, device::BoxLinesShape::threads)),
            .threads = device::BoxLinesShape::threads,
            .shared_bytes = shape.shared_bytes(),
            .starts_early = true};
  }

  // Lists the stretches to total, and returns how many totals they give. The core of group g is the
  // blocks from g + 1 on. Those that every core holds may be far longer than the line, so there
  // each pixel is read once and multiplied.
  std::int64_t list_stretches(device::Stretches* stretches) const {
    std::int64_t totals = 0;
    const auto append = [&](const Span& span, std::int64_t length) {
      if (span.count == 0) return;
      const std::int64_t first = std::exchange(totals, totals + divide_up(span.count, length));
      *stretches++ = {span.first,         span.count,    narrow(length),
                      narrow(span.times), narrow(first), narrow(totals)};
    };
    const std::int64_t start = windows_.start + line_group;
    const std::int64_t moved = (groups() - 1) * line_group;
    const std::int64_t core = core_blocks() * line_group;
    if (core <= moved) {
      append({start, core + moved, 1}, line_group);
      return totals;
    }
    append({start, moved, 1}, line_group);
    const std::int64_t pixels = std::min(core - moved, lines_.operand.cols);
    const std::int64_t parts = std::max(groups(), wanted_tasks / all_lines());
    for (const Span& span :
         Spans(start + moved, core - moved, lines_.operand.cols, lines_.extension.boundary)) {
      append(span, round_up(divide_up(pixels, parts), line_group));
    }
    append({start + core, moved, 1}, line_group);
    return totals;
  }

  [[nodiscard]] std::shared_ptr<void> scratch(std::int64_t length) const {
    return allocate_scratch(all_lines() * length * device::bytes_of(sum_), queue_);
  }

  void find_cores() {
    Job<device::BoxTotalsArguments> job{};
    const std::int64_t count = list_stretches(job.arguments.stretches);
    cores_ = scratch(groups());
    const std::shared_ptr<void> totals = scratch(count);
    job.plan = plan_of("box_totals", prepare(job.arguments, count), job.arguments);
    job.arguments.result = totals.get();
    launch(job, queue_);

    const std::int64_t lines = lines_.operand.rows;
    SlidingSums(side_by_side(totals.get(), sum_, lines_.items, lines, count),
                {.length = count - groups() + 1, .count = groups()}, sum_, queue_)
        .write(0, groups(),
               {.data = cores_.get(),
                .type = sum_,
                .item_stride = lines * groups(),
                .step = lines,
                .turns = false});
  }

  Lines lines_;
  Windows windows_;
  int sum_;
  const Queue& queue_;
  std::shared_ptr<void> cores_;
};

// Some rows of some items of the result.
struct Piece {
  std::int64_t first_item = 0;
  std::int64_t items = 0;
  std::int64_t first_row = 0;
  std::int64_t rows = 0;
};

// With many rows, a first pass pays even if it only turns the image.
bool needs_one_pass(const BoxProblem& problem) {
  return problem.window.rows == 1 && problem.result.rows < line_group;
}

// `lines` hold the sums down the piece's columns.
void sum_rows(const BoxProblem& problem, const Piece& piece, Lines lines, int sum,
              const Queue& queue) {
  const Result& result = problem.result;
  lines.extension = problem.extension;
  lines.fill_weight = problem.window.rows;
  Result to = from_item(result, piece.first_item);
  advance(to, piece.first_row * result.cols);
  const auto area = static_cast<double>(problem.window.rows * problem.window.cols);
  SlidingSums(lines, {problem.window.cols, -problem.padding.left, result.cols}, sum, queue)
      .write(0, result.cols,
             {.data = to.data,
              .type = code_of(result.dtype),
              .item_stride = result.item_size(),
              .line_stride = result.cols,
              .area = problem.mean ? area : 0});
}

// The columns' cores serve the whole piece, and their sums pass through scratch in bands of rows.
void sum_piece(const BoxProblem& problem, const Piece& piece, std::int64_t band_rows, int sum,
               const Queue& queue) {
  const std::int64_t top = piece.first_row - problem.padding.top;
  Lines lines{problem.batch, problem.images, piece.first_item, piece.items, problem.extension};
  if (needs_one_pass(problem)) {
    advance(lines.operand, top * lines.operand.row_stride);
    lines.operand.rows = piece.rows;
    return sum_rows(problem, piece, lines, sum, queue);
  }
  lines.operand = transposed(problem.images);
  const SlidingSums columns(lines, {problem.window.rows, top, piece.rows}, sum, queue);
  const std::int64_t cols = problem.images.cols;
  const std::shared_ptr<void> band = allocate_scratch(
      piece.items * std::min(band_rows, piece.rows) * cols * device::bytes_of(sum), queue);
  for (std::int64_t done = 0; done < piece.rows; done += band_rows) {
    const std::int64_t rows = std::min(band_rows, piece.rows - done);
    columns.write(
        done, rows,
        {.data = band.get(), .type = sum, .item_stride = rows * cols, .line_stride = rows});
    sum_rows(problem, {piece.first_item, piece.items, piece.first_row + done, rows},
             side_by_side(band.get(), sum, piece.items, rows, cols), sum, queue);
  }
}

// A line has about three totals and a core for each group.
constexpr std::int64_t group_elements = 4;

std::int64_t core_elements(std::int64_t outputs, std::int64_t window, std::int64_t length,
                           Boundary boundary) {
  if (!needs_cores(window, length, boundary)) return 0;
  return group_elements * (divide_up(outputs, line_group) + 2);
}

// Even parts, of whole groups if one fits.
std::int64_t rows_within(std::int64_t rows, std::int64_t most) {
  if (most >= rows || most < line_group) return std::clamp<std::int64_t>(most, 1, rows);
  return round_up(part_length(rows, most / line_group * line_group), line_group);
}

}  // namespace

void sum_in_two_passes(const BoxProblem& problem, int sum, const Queue& queue) {
  const Operand& images = problem.images;
  const Result& result = problem.result;
  const Boundary boundary = problem.extension.boundary;
  const std::int64_t items = problem.batch.count();
  const std::int64_t bytes =
      std::max((result_bytes(problem.batch, result) + images.pixels() * size_of(images.dtype)) / 10,
               least_scratch_bytes);
  const std::int64_t room = bytes / device::bytes_of(sum) * 7 / 8;

  // The totals of the columns are gone before the first band comes, and their cores take a quarter.
  const std::int64_t column_elements =
      images.cols * core_elements(result.rows, problem.window.rows, images.rows, boundary);
  const std::int64_t band_room = room - std::min(column_elements, room) / group_elements;
  const std::int64_t row_elements =
      (needs_one_pass(problem) ? 1 : images.cols) +
      core_elements(result.cols, problem.window.cols, images.cols, boundary);
  const std::int64_t band_rows = rows_within(result.rows, band_room / row_elements);
  const std::int64_t core_rows = (room / images.cols / group_elements - 2) * line_group;
  const bool shares_cores = column_elements != 0 && band_rows >= line_group;
  const std::int64_t piece_rows =
      shares_cores ? rows_within(result.rows, std::max(core_rows, band_rows)) : band_rows;
  const std::int64_t piece_items = part_length(
      items, std::max<std::int64_t>(room / (result.rows * row_elements + column_elements), 1));
  for (std::int64_t item = 0; item < items; item += piece_items) {
    for (std::int64_t row = 0; row < result.rows; row += piece_rows) {
      sum_piece(
          problem,
          {item, std::min(piece_items, items - item), row, std::min(piece_rows, result.rows - row)},
          band_rows, sum, queue);
    }
  }
}

}  // namespace tilewise::cuda
