#include "formats/npy_header.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <utility>

#include "elements.hpp"
#include "failure.hpp"

namespace tilewise::cli {
namespace {

constexpr bool is_little_endian = std::endian::native == std::endian::little;

// In the order of DType. NumPy has no bfloat16.
constexpr std::array<std::string_view, 13> type_codes = {"b1", "i1", "u1", "i2", "u2", "i4", "u4",
                                                         "i8", "u8", "f2", "",   "f4", "f8"};

// Reads the few kinds of Python literal that a header holds.
class Literal {
 public:
  explicit Literal(std::string_view text) : rest_(text) {}

  bool take(std::string_view token) {
    skip_space();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!take(token)) refuse(token);
  }

  // Reads items with commas between them, and perhaps after them, up to `closer`.
  template <class ReadItem>
  void items_until(std::string_view closer, const ReadItem& read_item) {
    while (!take(closer)) {
      read_item();
      if (!take(",")) return expect(closer);
    }
  }

  std::string_view string() {
    for (const std::string_view quote : {"'", "\""}) {
      if (!take(quote)) continue;
      const std::string_view text = rest_.substr(0, rest_.find(quote));
      rest_.remove_prefix(text.size());
      expect(quote);
      return text;
    }
    refuse("a string");
  }

  std::int64_t extent() {
    skip_space();
    std::int64_t value = 0;
    const auto [stop, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value);
    if (error != std::errc{} || value < 0) refuse("the length of an axis");
    rest_.remove_prefix(stop - rest_.data());
    take("L");  // As Python 2 wrote them.
    return value;
  }

  [[noreturn]] void refuse(std::string_view expected) const {
    fail("the .npy header is damaged: expected {} at \"{}\"", expected, rest_.substr(0, 16));
  }

 private:
  void skip_space() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
  }

  std::string_view rest_;
};

std::string_view kind_of_data(std::string_view code) {
  if (code.starts_with('c')) return "complex numbers";
  if (code.starts_with('O')) return "Python objects";
  if (code.starts_with('S') || code.starts_with('U')) return "text";
  if (code.starts_with('M') || code.starts_with('m')) return "dates or times";
  if (code == "f12" || code == "f16") return "long doubles, whose layout depends on the machine";
  return "an unknown type";
}

void read_type(Literal& literal, NpyHeader& header) {
  if (literal.take("[")) fail("it holds a structured array; save one field as a plain array");
  std::string_view code = literal.string();
  header.swapped = code.starts_with(is_little_endian ? '>' : '<');
  if (code.find_first_of("<>|=") == 0) code.remove_prefix(1);
  const auto* found = std::ranges::find(type_codes, code);
  if (code.empty() || found == type_codes.end()) {
    fail("it holds {} ('{}'); save it as bool, integers, or floats of up to 64 bits",
         kind_of_data(code), code);
  }
  header.dtype = static_cast<DType>(found - type_codes.begin());
}

NpyHeader read_dictionary(Literal literal) {
  NpyHeader header;
  bool has_type = false;
  bool has_order = false;
  bool has_shape = false;
  literal.expect("{");
  literal.items_until("}", [&] {
    const std::string_view key = literal.string();
    literal.expect(":");
    if (key == "descr" && !std::exchange(has_type, true)) {
      read_type(literal, header);
    } else if (key == "fortran_order" && !std::exchange(has_order, true)) {
      header.fortran_order = literal.take("True");
      if (!header.fortran_order) literal.expect("False");
    } else if (key == "shape" && !std::exchange(has_shape, true)) {
      literal.expect("(");
      literal.items_until(")", [&] { header.shape.push_back(literal.extent()); });
    } else {
      fail("the .npy header is damaged: its key '{}' is unknown or repeated", key.substr(0, 32));
    }
  });
  if (!has_type || !has_order || !has_shape) {
    fail("the .npy header is damaged: it needs 'descr', 'fortran_order' and 'shape'");
  }
  return header;
}

}  // namespace

NpyHeader parse_npy_header(std::string_view start) {
  std::string_view rest = start;
  const auto take = [&rest](std::uint64_t bytes) {
    if (bytes > rest.size()) fail("the file is truncated within its header");
    return std::exchange(rest, rest.substr(bytes)).substr(0, bytes);
  };
  if (take(npy_magic.size()) != npy_magic) fail("it is not a .npy file");
  const std::uint64_t major = number_in(take(1), false);
  const std::uint64_t minor = number_in(take(1), false);
  if (major < 1 || major > 3 || minor != 0) {
    fail("its .npy version is {}.{}; versions 1.0, 2.0 and 3.0 work", major, minor);
  }
  const std::uint64_t length = number_in(take(major == 1 ? 2 : 4), false);
  NpyHeader header = read_dictionary(Literal(take(length)));
  header.data_offset = static_cast<std::int64_t>(start.size() - rest.size());
  return header;
}

std::string format_npy_header(const Dims& shape, DType dtype) {
  constexpr std::size_t preamble = npy_magic.size() + 4;
  constexpr std::size_t alignment = 64;
  std::string text = fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': {}, }}",
                                 is_little_endian ? '<' : '>', type_codes[static_cast<int>(dtype)],
                                 describe(shape));
  text.append(alignment - 1 - (preamble + text.size()) % alignment, ' ');
  text += '\n';
  const std::string version_and_length = {1, 0, static_cast<char>(text.size() & 0xff),
                                          static_cast<char>(text.size() >> 8)};
  return std::string(npy_magic) + version_and_length + text;
}

}  // namespace tilewise::cli
