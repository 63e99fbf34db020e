#include "formats/written_matrix.hpp"

#include <algorithm>
#include <charconv>
#include <optional>
#include <string>
#include <utility>

#include "elements.hpp"
#include "failure.hpp"

namespace tilewise::cli {
namespace {

constexpr std::string_view openers = "[({";
constexpr std::string_view closers = "])}";
constexpr std::string_view delimiters = " \n,;/[](){}";

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }
bool is_letter(char letter) { return (letter | 0x20) >= 'a' && (letter | 0x20) <= 'z'; }

// Text pasted from a document or a spreadsheet has other spaces, line ends and minus signs.
std::string plain(std::string_view text) {
  constexpr std::pair<std::string_view, char> stand_ins[] = {{"\t", ' '},     {"\r", '\n'},
                                                             {"\u00a0", ' '}, {"\ufeff", ' '},
                                                             {"\u2212", '-'}, {"\u2013", '-'}};
  std::string result;
  while (!text.empty()) {
    const auto* found = std::ranges::find_if(
        stand_ins, [text](const auto& entry) { return text.starts_with(entry.first); });
    const bool is_stand_in = found != std::end(stand_ins);
    result += is_stand_in ? found->second : text[0];
    text.remove_prefix(is_stand_in ? found->first.size() : 1);
  }
  return result;
}

// Empty unless all of `word` is a number.
std::optional<double> number_from(std::string_view word) {
  if (word.starts_with('+') && !word.starts_with("+-")) word.remove_prefix(1);
  double value = 0;
  const char* end = word.data() + word.size();
  const auto [stop, error] = std::from_chars(word.data(), end, value);
  if (error == std::errc::invalid_argument || stop != end) return std::nullopt;
  if (error != std::errc{}) fail("{} is beyond the range of float64", word);
  return value;
}

// Adds an element to a list, which starts out with the shape {0}.
void append(WrittenMatrix& list, const WrittenMatrix& element) {
  const Dims others = axes(list.shape, 1, list.shape.size());
  if (list.shape[0] > 0 && element.shape != others) {
    if (element.shape.size() == 1 && others.size() == 1) {
      fail("it is ragged: row {} has a length of {}, and row 1 of {}", list.shape[0] + 1,
           element.shape[0], others[0]);
    }
    fail("it is ragged: a part of shape {} follows one of shape {}", describe(element.shape),
         describe(others));
  }
  list.shape = joined({list.shape[0] + 1}, element.shape);
  list.values.insert(list.values.end(), element.values.begin(), element.values.end());
}

class Parser {
 public:
  explicit Parser(std::string_view text) : rest_(text) {}

  // All that stands before `closer`, or before the end at depth 0.
  WrittenMatrix group(int depth, char closer) {
    if (depth > Dims::capacity) fail("its brackets are nested too deeply");
    skip(" \n");
    WrittenMatrix result = at_any(openers) ? list_of_groups(depth) : rows();
    if (depth == 0 && rest_.empty()) return result;
    if (rest_.empty()) fail("a closing '{}' is missing", closer);
    if (depth == 0 || !take(closer)) refuse_rest();
    return result;
  }

 private:
  [[nodiscard]] bool at_any(std::string_view letters) const {
    return rest_.find_first_of(letters) == 0;
  }
  [[nodiscard]] bool at_group_end() const { return rest_.empty() || at_any(closers); }

  bool take(char letter) {
    if (!rest_.starts_with(letter)) return false;
    rest_.remove_prefix(1);
    return true;
  }

  std::string_view skip(std::string_view letters) {
    const std::string_view skipped = rest_.substr(0, rest_.find_first_not_of(letters));
    rest_.remove_prefix(skipped.size());
    return skipped;
  }

  [[noreturn]] void refuse_rest() const {
    if (rest_.empty()) fail("a number is missing at its end");
    fail("\"{}\" is not expected there", rest_.substr(0, 20));
  }

  double number() {
    const std::string_view word = rest_.substr(0, rest_.find_first_of(delimiters));
    if (word.empty() && at_any(",")) fail("a number is missing before a comma");
    if (word.empty()) refuse_rest();
    const std::optional<double> value = number_from(word);
    if (!value) fail("\"{}\" is not a real number", word.substr(0, 20));
    rest_.remove_prefix(word.size());
    return *value;
  }

  // The 9 of "1/9" or "[1 1 1] / 9", and otherwise 1.
  double divisor() {
    const std::string_view before = rest_;
    skip(" ");
    if (take('/')) {
      skip(" ");
      return number();
    }
    rest_ = before;
    return 1;
  }

  WrittenMatrix row() {
    WrittenMatrix result;
    bool has_bare_comma = false;
    bool has_bare_space = false;
    while (true) {
      const double numerator = number();
      result.values.push_back(numerator / divisor());
      const bool space_before = !skip(" ").empty();
      const bool comma = take(',');
      const bool space_after = !skip(" ").empty();
      if (at_group_end() || at_any(";\n")) break;
      const bool bare_comma = comma && !space_before && !space_after;
      has_bare_comma |= bare_comma;
      has_bare_space |= space_before && !comma;
      const bool leading_zero = rest_.size() > 1 && rest_[0] == '0' && is_digit(rest_[1]);
      if ((has_bare_comma && has_bare_space) || (bare_comma && leading_zero)) {
        fail("a comma seems to be part of a number; write 0.5 and 1000, not 0,5 and 1,000");
      }
    }
    result.shape = {std::ssize(result.values)};
    return result;
  }

  // One row alone is a vector, so that brackets around several such make a matrix.
  WrittenMatrix rows() {
    WrittenMatrix result{.shape = {0}, .values = {}};
    bool split_within_line = false;
    bool split_by_line_alone = false;
    while (!at_group_end()) {
      append(result, row());
      const std::string_view gap = skip("; \n");
      if (std::ranges::count(gap, ';') > 1) fail("row {} is empty", result.shape[0] + 1);
      if (at_group_end()) break;
      split_within_line |= gap.find('\n') == gap.npos;
      split_by_line_alone |= gap.find(';') == gap.npos;
    }
    if (result.values.empty()) fail("it is empty");
    if (split_within_line && split_by_line_alone) {
      fail("both semicolons and line breaks end its rows; put spaces or commas within a row");
    }
    if (result.shape[0] == 1) result.shape = {result.shape[1]};
    return result;
  }

  WrittenMatrix list_of_groups(int depth) {
    WrittenMatrix result{.shape = {0}, .values = {}};
    while (at_any(openers)) {
      const char closer = closers[openers.find(rest_[0])];
      rest_.remove_prefix(1);
      WrittenMatrix element = group(depth + 1, closer);
      const double common_divisor = divisor();
      for (double& value : element.values) value /= common_divisor;
      append(result, element);
      skip(",; \n");
    }
    // The outermost brackets are optional, so they add no axis.
    if (depth == 0 && result.shape[0] == 1) {
      result.shape = axes(result.shape, 1, result.shape.size());
    }
    return result;
  }

  std::string_view rest_;
};

}  // namespace

bool looks_written_out(std::string_view text) {
  const std::string letters = plain(text);
  std::string_view rest = letters;
  // An extension is three letters after a dot, which no number has.
  for (std::size_t dot = rest.find('.'); dot != rest.npos; dot = rest.find('.', dot + 1)) {
    const std::string_view after = rest.substr(dot + 1, 3);
    if (after.size() == 3 && std::ranges::all_of(after, is_letter)) return false;
  }
  if (rest.find_first_of(",;\n[({") != rest.npos) return true;
  rest.remove_prefix(std::min(rest.find_first_not_of(" +-."), rest.size()));
  return rest.empty() || is_digit(rest[0]) || number_from(rest.substr(0, rest.find(' ')));
}

WrittenMatrix parse_written_matrix(std::string_view text) {
  const std::string letters = plain(text);
  WrittenMatrix matrix = Parser(letters).group(0, '\0');
  if (matrix.shape.size() == 1) matrix.shape = {1, matrix.shape[0]};
  return matrix;
}

}  // namespace tilewise::cli
