#include "inputs.hpp"

#include <algorithm>
#include <charconv>
#include <cstring>
#include <utility>

#include "failure.hpp"
#include "formats/npy_header.hpp"
#include "formats/written_matrix.hpp"

namespace tilewise::cli {
namespace {

using namespace std::string_view_literals;

Source read_written(const std::string& text) {
  const WrittenMatrix matrix = parse_written_matrix(text);
  return {.shape = matrix.shape,
          .read = [values = matrix.values](std::int64_t first, std::int64_t count, std::byte* to) {
            std::memcpy(to, &values[first], count * sizeof(double));
          }};
}

[[noreturn]] void refuse_format(std::string_view start, const std::string& extension) {
  if (start.empty()) fail("the file is empty");
  if (start.starts_with("PK")) fail("it is a ZIP archive, such as .npz; unzip it");
  if (start.starts_with("\xff\xd8\xff")) fail("it is a JPEG; convert it to PNG or TIFF");
  if (extension == ".csv" || extension == ".tsv" || extension == ".txt") {
    fail("text files are not read; pass a small one as \"$(cat FILE)\", or save it as .npy");
  }
  fail("it is not a .npy, .mat, TIFF or PNG file, or its start is damaged");
}

// The contents decide, since extensions come in any case or not at all. Only version 4 of .mat has
// no signature.
Source read_file(const std::string& path, const std::string& variable) {
  const auto file = std::make_shared<const InputFile>(path);
  const std::string start = file->start(32);
  const std::string extension = extension_of(path);
  const auto without_variable = [&](Source (*read)(const SharedFile&)) {
    if (!variable.empty()) fail("only a .mat file has variables, such as '{}'", variable);
    return read(file);
  };
  if (start.starts_with(npy_magic)) return without_variable(read_npy);
  if (start.starts_with("\x89PNG")) return without_variable(read_png);
  for (const std::string_view tiff : {"II*\0"sv, "MM\0*"sv, "II+\0"sv, "MM\0+"sv}) {
    if (start.starts_with(tiff)) return without_variable(read_tiff);
  }
  if (start.starts_with("# Created by Octave") || start.starts_with("Octave-1-")) {
    fail("it is in Octave's own format; save it with the option -v7");
  }
  if (start.starts_with("MATLAB") || (extension == ".mat" && !start.empty())) {
    return read_mat(file, variable);
  }
  refuse_format(start, extension);
}

// One entry of the first axis.
Source picked(Source source, std::string_view text) {
  if (source.shape.size() < 3) fail("it has shape {}, so no pages to pick", describe(source.shape));
  std::int64_t index = -1;
  const char* stop = std::from_chars(text.data(), text.data() + text.size(), index).ptr;
  if (stop != text.data() + text.size() || index < 0 || index >= source.shape[0]) {
    fail("':{}' is not one of its pages, which count from 0 to {}", text, source.shape[0] - 1);
  }
  source.shape = axes(source.shape, 1, source.shape.size());
  source.read = [read = source.read, offset = index * source.shape.product()](
                    std::int64_t first, std::int64_t count, std::byte* to) {
    read(offset + first, count, to);
  };
  return source;
}

Source read_selected(const FileArgument& argument) {
  std::string_view rest = argument.selectors;
  const auto next_selector = [&rest] {
    const std::string_view selector = rest.substr(1, rest.find(':', 1) - 1);
    rest.remove_prefix(1 + selector.size());
    return selector;
  };
  const bool names_variable = rest.find_first_not_of(":-0123456789") == 1;
  Source source = read_file(argument.path, std::string(names_variable ? next_selector() : ""));
  while (!rest.empty()) source = picked(source, next_selector());
  return source;
}

}  // namespace

FileArgument::FileArgument(const std::string& argument) : path(argument) {
  for (std::size_t end = argument.size(); end != 0 && end != std::string::npos;
       end = argument.rfind(':', end - 1)) {
    if (!exists(argument.substr(0, end))) continue;
    path = argument.substr(0, end);
    selectors = argument.substr(end);
    return;
  }
}

Source open_source(const std::string& argument) {
  const FileArgument file(argument);
  // A stray file called "1" does not get in the way of the number.
  const bool is_plain_number = argument.find_first_not_of("0123456789.-") == std::string::npos;
  if (looks_written_out(argument) && (is_plain_number || !exists(file.path))) {
    constexpr std::size_t shown = 40;
    const std::string subject = fmt::format("the matrix \"{:.{}}{}\"", argument, shown,
                                            argument.size() > shown ? "..." : "");
    return concerning(subject, [&] { return read_written(argument); });
  }
  Source source = concerning(file.path, [&] { return read_selected(file); });
  source.read = [read = source.read, path = file.path](std::int64_t first, std::int64_t count,
                                                       std::byte* to) {
    concerning(path, [&] { read(first, count, to); });
  };
  return source;
}

Source as_weights(Source source) {
  const bool is_vector = std::ranges::count(source.shape, 1) >= source.shape.size() - 1;
  if (source.lacks_vectors && is_vector) source.shape = {source.shape.product()};
  return source;
}

Source as_stack(Source source, std::optional<int> axis) {
  if (source.shape.size() == 2) source.shape = joined({1}, source.shape);
  const Dims shape = source.shape;
  const int batch_axes = shape.size() - 2;
  if (!axis || *axis == batch_axes - 1) return source;
  if (*axis < 0 || *axis >= batch_axes) {
    fail("--axis is {}, but the stack of shape {} has the batch axes 0 to {}", *axis,
         describe(shape), batch_axes - 1);
  }
  const Dims outer = axes(shape, 0, *axis);
  const Dims inner = axes(shape, *axis + 1, batch_axes);
  const Dims groups = {outer.product(), inner.product(), shape[*axis]};
  const std::int64_t pixels = shape[-2] * shape[-1];
  const auto read_images = [=, read = source.read, size = size_of(source.dtype)](
                               std::int64_t first, std::int64_t count, std::byte* to) {
    for (std::int64_t i = 0; i < count; ++i) {
      const Dims index = index_of(first + i, groups);
      const std::int64_t image = (index[0] * groups[2] + index[2]) * groups[1] + index[1];
      read(image * pixels, pixels, to + i * pixels * size);
    }
  };
  source.shape = joined(joined(outer, inner), {shape[*axis], shape[-2], shape[-1]});
  source.read = by_pages(pixels, source.dtype, read_images);
  return source;
}

void check_axis_is_clear(const Source& stack, const Source& weights) {
  const int batch_axes = stack.shape.size() - 2;
  if (stack.has_colour_pages && batch_axes > 1 && !weights.shape.empty() &&
      weights.shape[-1] == stack.shape[-4]) {
    fail("the stack {} is in colour; pass --axis {} to add its pages, or --axis {} its colours",
         describe(stack.shape), batch_axes - 2, batch_axes - 1);
  }
}

Source as_points(Source source) {
  const Dims shape = source.shape;
  if (!source.pairs_are_planes || shape.size() < 3 || shape[-3] != 2) return source;
  const std::int64_t pixels = shape[-2] * shape[-1];
  const auto read_grids = [=, read = source.read, dtype = source.dtype](
                              std::int64_t first, std::int64_t count, std::byte* to) {
    const Array planes({2, pixels}, dtype);
    for (std::int64_t i = 0; i < count; ++i) {
      read((first + i) * 2 * pixels, 2 * pixels, bytes_of(planes));
      gather(bytes_of(planes), {pixels, 2, 1, pixels}, dtype, to + i * 2 * pixels * size_of(dtype));
    }
  };
  source.shape = joined(axes(shape, 0, shape.size() - 3), {shape[-2], shape[-1], 2});
  source.read = by_pages(2 * pixels, source.dtype, read_grids);
  return source;
}

}  // namespace tilewise::cli
