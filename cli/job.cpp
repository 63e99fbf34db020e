#include "job.hpp"

#include <charconv>

#include "failure.hpp"
#include "inputs.hpp"
#include "tilewise/error.hpp"
#include "tilewise/motion.hpp"
#include "tilewise/operations.hpp"

namespace tilewise::cli {
namespace {

// "5", "3,5", "3x5" or "(3, 5)".
template <class Pair = Size>
Pair parse_size(std::string_view option, std::string_view text) {
  std::vector<decltype(Pair::rows)> sides;
  std::size_t at = text.find_first_not_of("([ ");
  while (at != text.npos) {
    const auto [stop, error] =
        std::from_chars(text.data() + at, text.data() + text.size(), sides.emplace_back());
    if (error != std::errc{}) break;
    at = text.find_first_not_of(",xX )]", stop - text.data());
  }
  if (at != text.npos || sides.empty() || sides.size() > 2) {
    fail("{} is '{}'; it must be a {}number, or ROWS,COLUMNS such as 3,5", option, text,
         std::is_same_v<Pair, Size> ? "whole " : "");
  }
  return {sides.front(), sides.back()};
}

// The library's options, with its own defaults wherever the command line is silent.
template <class Options>
Options options_from(const Arguments& given) {
  Options options;
  const auto set = [&given](auto& option, const Arguments::Text& text, auto parse) {
    if (text) option = parse(given.command, *text);
  };
  if constexpr (requires { options.boundary; }) {
    set(options.boundary, given.boundary, parse_boundary);
    options.fill = given.fill;
  }
  if constexpr (requires { options.mode; }) set(options.mode, given.mode, parse_mode);
  if constexpr (requires { options.interpolation; }) {
    set(options.interpolation, given.interpolation, parse_interpolation);
  }
  if constexpr (requires { options.refine; }) {
    set(options.metric, given.metric, parse_metric);
    set(options.refine, given.refine, parse_refine);
  }
  return options;
}

Job track_job(const Arguments& given, const std::vector<Operand>& operands) {
  auto options = options_from<TrackOptions>(given);
  if (given.window) options.window = parse_size("--window", *given.window);
  if (given.search) options.search = parse_size("--search", *given.search);
  if (given.step) options.step = parse_size("--step", *given.step);
  options.validate = !given.no_validate;
  const auto sampling = options_from<RemapOptions>(given);
  return {.operands = operands,
          .compute =
              [=, aligns = given.aligned.has_value()](const Views& in, const Context& context) {
                const Field field = track(in[0], in[1], options, context);
                Arrays results = {field.centres, field.shift, field.score, field.status};
                if (!aligns) return results;
                const Size shape(in[0].shape[-2], in[0].shape[-1]);
                const Array grid = points(field.shift, field.lattice, shape, context);
                results.push_back(remap(in[0], grid, sampling, context));
                return results;
              },
          .parts = {{.name = "centres", .columns = {"x", "y"}, .has_batch = false},
                    {.name = "shift", .columns = {"dx", "dy"}},
                    {.name = "score", .columns = {"score"}},
                    {.name = "status", .columns = {"status"}}},
          .motion = given.aligned ? std::optional(1) : std::nullopt};
}

Job align_job(const Arguments& given, const std::vector<Operand>& operands) {
  const Model model = parse_model(given.command, given.model.value_or("translation"));
  const auto sampling = options_from<WarpOptions>(given);
  return {.operands = operands,
          .compute =
              [=, aligns = given.aligned.has_value()](const Views& in, const Context& context) {
                Arrays results = {align(in[0], in[1], model, context)};
                if (aligns) results.push_back(warp_affine(in[0], results[0], sampling, context));
                return results;
              },
          .parts = {{.name = "matrices", .columns = {"m00", "m01", "m02", "m10", "m11", "m12"}}},
          .motion = 0};
}

Job locate_job(const Arguments& given, const std::vector<Operand>& operands) {
  const auto options = options_from<LocateOptions>(given);
  return {.operands = operands,
          .compute =
              [=](const Views& in, const Context& context) {
                const Location found = locate(in[0], in[1], options, context);
                return Arrays{found.shift, found.score, found.status};
              },
          .parts = {{.name = "shift", .columns = {"dx", "dy"}},
                    {.name = "score", .columns = {"score"}},
                    {.name = "status", .columns = {"status"}}}};
}

Job choose_job(const Arguments& given, std::vector<Operand> operands) {
  const std::string& command = given.command;
  if (command == "locate") return locate_job(given, operands);
  if (command == "track") return track_job(given, operands);
  if (command == "align") return align_job(given, operands);

  // For an operation on one array or two, and what it takes after them.
  const auto on_one = [&operands](auto operation, auto... rest) {
    return Job{operands, [=](const Views& in, const Context& context) {
                 return Arrays{operation(in[0], rest..., context)};
               }};
  };
  const auto on_two = [&operands](auto operation, auto... rest) {
    return Job{operands, [=](const Views& in, const Context& context) {
                 return Arrays{operation(in[0], in[1], rest..., context)};
               }};
  };
  if (command == "convolve" || command == "correlate") {
    return on_two(command == "convolve" ? convolve : correlate, options_from<FilterOptions>(given));
  }
  if (command == "weighted_sum") {
    operands = {{as_stack(operands[0].source, given.axis), 3}, {as_weights(operands[1].source), 1}};
    if (!given.axis) check_axis_is_clear(operands[0].source, operands[1].source);
    Job job = on_two(weighted_sum);
    job.sums_along_items = true;
    return job;
  }
  if (command == "dot") return on_two(dot);
  if (command == "match")
    return on_two(match, parse_metric(command, given.metric.value_or("zncc")));
  if (command == "box_sum" || command == "box_mean") {
    return on_one(command == "box_sum" ? box_sum : box_mean, parse_size("--size", *given.size),
                  options_from<BoxOptions>(given));
  }
  if (command == "gaussian") {
    auto options = options_from<GaussianOptions>(given);
    if (given.order) options.order = parse_size("--order", *given.order);
    return on_one(gaussian, parse_size<PerAxis>("--sigma", *given.sigma), options);
  }
  if (command == "affine_grid") return on_one(affine_grid, parse_size("--shape", *given.shape));
  if (command == "remap") {
    operands[1] = {as_points(operands[1].source), 3};
    return on_two(remap, options_from<RemapOptions>(given));
  }
  auto options = options_from<WarpOptions>(given);
  if (given.shape) options.shape = parse_size("--shape", *given.shape);
  options.inverse = given.inverse;
  return on_two(warp_affine, options);
}

// Of any size, without memory.
ConstView zeros(const Dims& shape, DType dtype) {
  static constexpr std::int64_t zero = 0;
  return {.data = &zero, .dtype = dtype, .shape = shape, .strides = repeated(0, shape.size())};
}

// Makes the call with the full shapes, so that messages show those, and stops it when it has passed
// its checks and asks for memory.
void check_call(const Job& job) {
  struct Passed {};
  Context context = job.context;
  context.allocate_result = [](const Dims&, DType, Device) -> Array { throw Passed{}; };
  Views views;
  for (const Operand& operand : job.operands) {
    views.push_back(zeros(operand.source.shape, operand.source.dtype));
  }
  try {
    job.compute(views, context);
  } catch (const Passed&) {
    return;
  } catch (const Error& error) {
    const std::string_view message = error.what();
    const bool has_bank = !message.starts_with("weighted_sum") && !message.starts_with("track") &&
                          !message.starts_with("align");
    if (!has_bank || !message.ends_with("None]")) throw;
    fail("{}; to pair each of the one with each of the other, pass --bank",
         message.substr(0, message.rfind(';')));
  }
}

// An empty batch costs no work, and shows the shape and type of an item.
void describe_parts(Job& job) {
  Dims batch;
  Views views;
  for (const Operand& operand : job.operands) {
    views.push_back(zeros(joined({0}, operand.item()), operand.source.dtype));
    const Dims own = operand.batch();
    batch = joined(repeated(1, own.size() - batch.size()), batch);
    for (int axis = -own.size(); axis < 0; ++axis) {
      if (own[axis] != 1) batch[axis] = own[axis];
    }
  }
  const Arrays results = job.compute(views, job.context);
  for (std::size_t i = 0; i < results.size(); ++i) {
    Part& part = job.parts[i];
    const Dims& shape = results[i].shape();
    part.batch = part.has_batch ? batch : Dims{};
    part.item = axes(shape, part.has_batch ? 1 : 0, shape.size());
    part.dtype = results[i].dtype();
  }
}

}  // namespace

Job make_job(const Arguments& arguments) {
  std::vector<Operand> operands;
  for (const std::string& array : arguments.arrays) operands.push_back({open_source(array)});
  Job job = choose_job(arguments, operands);
  if (arguments.aligned) job.parts.push_back({.name = "aligned"});
  if (arguments.dtype) job.context.dtype = parse_dtype(arguments.command, *arguments.dtype);
  if (arguments.device) job.context.device = parse_device(arguments.command, *arguments.device);
  if (Operand& images = job.operands[0]; arguments.bank && images.batch_axes() > 0) {
    const Dims room = repeated(1, job.operands[1].batch_axes());
    images.source.shape = joined(joined(images.batch(), room), images.item());
  }
  check_call(job);
  describe_parts(job);
  return job;
}

}  // namespace tilewise::cli
