#include "core/errors.hpp"

#include <fmt/ranges.h>

#include <iterator>
#include <new>
#include <system_error>

#include "core/system/system.hpp"

namespace tilewise {
namespace {

bool lacks_threads(const std::exception& error) {
  if (const auto* refusal = dynamic_cast<const std::system_error*>(&error)) {
    return refusal->code() == std::errc::resource_unavailable_try_again;
  }
  // oneTBB throws a plain runtime_error, with the name of the system's function.
  const std::string_view function = os::is_windows ? "_beginthreadex" : "pthread_create";
  return std::string_view(error.what()).find(function) != std::string_view::npos;
}

}  // namespace

Phrase describe(const Dims& shape) {
  const bool one_axis = shape.size() == 1;
  const std::string reversed = fmt::to_string(
      fmt::join(std::reverse_iterator(shape.end()), std::reverse_iterator(shape.begin()), "x"));
  return {fmt::format("({}{})", fmt::join(shape, ", "), one_axis ? "," : ""),
          one_axis ? reversed + "x1" : reversed};
}

Phrase describe(Size size) { return describe(Dims{size.rows, size.cols}); }

Phrase describe(DType dtype) {
  const std::string usual(name(dtype));
  if (dtype == DType::boolean) return {usual, "logical"};
  if (dtype == DType::float32) return {usual, "single"};
  return {usual, dtype == DType::float64 ? "double" : usual};
}

void rethrow_named(std::string_view operation) {
  try {
    throw;
  } catch (const Error& error) {
    fail(error.kind(), "{}: {}", operation, Phrase{error.what(), error.what_in_matlab()});
  } catch (const std::bad_alloc&) {
    fail(Error::Kind::memory, "{}: out of host memory", operation);
  } catch (const std::exception& error) {
    const std::string_view advice =
        lacks_threads(error) ? "; the system allows no more threads, so raise its limit or call "
                               "set_num_threads with fewer"
                             : "";
    std::throw_with_nested(
        Error(Error::Kind::system, fmt::format("{}: {}{}", operation, error.what(), advice)));
  }
}

}  // namespace tilewise

fmt::format_context::iterator fmt::formatter<tilewise::Phrase>::format(
    const tilewise::Phrase& phrase, format_context& context) const {
  return formatter<std::string_view>::format(phrase.usual, context);
}
