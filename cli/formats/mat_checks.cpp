// After its header the file is a sequence of elements, each a tag (type and length) and a body. A
// variable is an element whose body is again elements: flags, sides, name and values.
#include "formats/mat_checks.hpp"

#include <matio.h>
#include <zlib.h>

#include <algorithm>
#include <memory>
#include <vector>

#include "elements.hpp"
#include "failure.hpp"

namespace tilewise::cli {
namespace {

constexpr std::int64_t tag_bytes = 8;
constexpr std::int64_t head_bytes = 4096;  // Reaches the tag of a variable's values.

struct Element {
  int type = 0;
  std::int64_t body = 0;  // Its offset.
  std::int64_t length = 0;

  [[nodiscard]] std::int64_t end() const { return body + length; }
  [[nodiscard]] std::int64_t padded_end() const { return (end() + 7) / 8 * 8; }
};

bool is_big_endian(const InputFile& file) { return file.read(mat_header_bytes - 2, 2) == "MI"; }

// The tag of a body of up to 4 bytes may be one word instead of two.
Element element_from(std::string_view tag, std::int64_t offset, bool big_endian) {
  const std::int64_t first = number_in(tag.substr(0, 4), big_endian);
  const int type = first & 0xffff;
  if (first >> 16 != 0) return {type, offset + 4, first >> 16};
  return {type, offset + 8, static_cast<std::int64_t>(number_in(tag.substr(4, 4), big_endian))};
}

std::vector<Element> variables_in(const InputFile& file) {
  const bool big_endian = is_big_endian(file);
  std::vector<Element> variables;
  for (std::int64_t at = mat_header_bytes; at < file.size(); at = variables.back().end()) {
    variables.push_back(element_from(file.read(at, tag_bytes), at, big_endian));
    file.require(variables.back().body, variables.back().length);
  }
  return variables;
}

struct Contents {
  std::string head;        // From the variable's own tag on.
  std::int64_t bytes = 0;  // That have been seen to exist.
};

// Stops after `wanted` bytes, at the end, or at a fault.
Contents contents_of(const InputFile& file, const Element& variable, std::int64_t wanted) {
  if (variable.type != MAT_T_COMPRESSED) {
    const std::int64_t bytes = tag_bytes + variable.length;
    return {file.read(variable.body - tag_bytes, std::min(bytes, head_bytes)), bytes};
  }
  z_stream stream{};
  if (inflateInit(&stream) != Z_OK) throw std::bad_alloc();
  const std::unique_ptr<z_stream, decltype(&inflateEnd)> ender(&stream, inflateEnd);
  constexpr std::int64_t block_bytes = 1 << 16;
  std::string input;
  std::string output(block_bytes, '\0');
  Contents contents;
  for (int status = Z_OK; status == Z_OK && contents.bytes < wanted;) {
    if (stream.avail_in == 0) {
      const std::int64_t done = stream.total_in;
      input = file.read(variable.body + done, std::min(block_bytes, variable.length - done));
      stream.next_in = reinterpret_cast<Bytef*>(input.data());
      stream.avail_in = input.size();
    }
    stream.next_out = reinterpret_cast<Bytef*>(output.data());
    stream.avail_out = output.size();
    status = inflate(&stream, Z_NO_FLUSH);
    if (contents.bytes < head_bytes)
      contents.head.append(output, 0, block_bytes - stream.avail_out);
    contents.bytes = stream.total_out;
  }
  return contents;
}

}  // namespace

void check_mat_length(const InputFile& file) { variables_in(file); }

void check_mat_variable(const InputFile& file, std::string_view name, std::int64_t value_count) {
  const bool big_endian = is_big_endian(file);
  for (const Element& variable : variables_in(file)) {
    const std::string head = contents_of(file, variable, head_bytes).head;
    std::vector<Element> parts;
    for (std::int64_t at = tag_bytes; parts.size() < 4 && at + tag_bytes <= std::ssize(head);
         at = parts.back().padded_end()) {
      parts.push_back(element_from(head.substr(at, tag_bytes), at, big_endian));
    }
    if (parts.size() < 4) continue;
    const std::string padded_name = head.substr(parts[2].body, parts[2].length);
    if (padded_name.substr(0, padded_name.find('\0')) != name) continue;
    const Element& values = parts[3];
    const std::int64_t value_bytes = Mat_SizeOf(static_cast<matio_types>(values.type & 31));
    if (values.length == value_count * value_bytes &&
        contents_of(file, variable, values.end()).bytes >= values.end()) {
      return;
    }
  }
  fail("the file is damaged: '{}' does not hold the {} values that it claims", name, value_count);
}

}  // namespace tilewise::cli
