// MATLAB's files. An array rows x cols x A x B is [B, A, rows, cols] here: with the batch axes
// reversed, pages keep their order, and arrays that expand in MATLAB broadcast.
#include <matio.h>

#include <algorithm>
#include <array>
#include <climits>

#include "failure.hpp"
#include "formats/mat_checks.hpp"
#include "formats/sink.hpp"
#include "formats/source.hpp"

namespace tilewise::cli {
namespace {

using Mat = std::unique_ptr<mat_t, decltype(&Mat_Close)>;
using Variable = std::unique_ptr<matvar_t, decltype(&Mat_VarFree)>;

struct NumericClass {
  DType dtype;
  matio_classes mat_class;
  matio_types mat_type;
};

constexpr std::array<NumericClass, 10> numeric_classes = {{
    {DType::int8, MAT_C_INT8, MAT_T_INT8},
    {DType::uint8, MAT_C_UINT8, MAT_T_UINT8},  // Also logical.
    {DType::int16, MAT_C_INT16, MAT_T_INT16},
    {DType::uint16, MAT_C_UINT16, MAT_T_UINT16},
    {DType::int32, MAT_C_INT32, MAT_T_INT32},
    {DType::uint32, MAT_C_UINT32, MAT_T_UINT32},
    {DType::int64, MAT_C_INT64, MAT_T_INT64},
    {DType::uint64, MAT_C_UINT64, MAT_T_UINT64},
    {DType::float32, MAT_C_SINGLE, MAT_T_SINGLE},
    {DType::float64, MAT_C_DOUBLE, MAT_T_DOUBLE},
}};

// Many of matio's calls report an error only to its log. This is the first one since `watch_log`.
std::string logged_error;

void watch_log() {
  logged_error.clear();
  Mat_LogInitFunc("tilewise", [](int level, char* message) {
    if (!logged_error.empty() || level > (MATIO_LOG_LEVEL_WARNING)) return;
    logged_error = message;
    // HDF5's messages end with the cause, after where in its source they arose.
    constexpr std::string_view label = "minor: ";
    if (const std::size_t at = logged_error.find(label); at != std::string::npos) {
      logged_error.erase(0, at + label.size());
    }
  });
}

void check_read(bool succeeded) {
  if (succeeded && logged_error.empty()) return;
  fail("the file is truncated or damaged{}{}", logged_error.empty() ? "" : ": ", logged_error);
}

Mat open_mat(const InputFile& file) {
  watch_log();
  Mat mat(Mat_Open(file.path().c_str(), MAT_ACC_RDONLY), Mat_Close);
  if (!mat && !file.start(6).starts_with("MATLAB"))
    fail("it is not a MATLAB file, or is damaged; in Octave, save with the option -v7");
  check_read(mat != nullptr);
  if (Mat_GetVersion(mat.get()) == MAT_FT_MAT5) check_mat_length(file);
  return mat;
}

// Without their data. What has no name is MATLAB's own store for objects.
std::vector<Variable> variables_of(mat_t* mat) {
  std::vector<Variable> variables;
  while (Variable next{Mat_VarReadNextInfo(mat), Mat_VarFree}) {
    if (next->name != nullptr && next->name[0] != '\0') variables.push_back(std::move(next));
  }
  return variables;
}

Variable choose(std::vector<Variable> variables, const std::string& wanted,
                const std::string& path) {
  if (wanted.empty() && variables.size() == 1) return std::move(variables[0]);
  std::string names;
  for (Variable& variable : variables) {
    if (variable->name == wanted) return std::move(variable);
    names += fmt::format("{}{}", names.empty() ? "" : ", ", variable->name);
  }
  if (variables.empty()) {
    check_read(true);
    fail("it holds no array; a string, a table or another object cannot be read");
  }
  if (!wanted.empty()) fail("it has no variable '{}', only {}", wanted, names);
  fail("it holds several variables ({}); pick one, as in {}:{}", names, path, variables[0]->name);
}

DType dtype_of_variable(const matvar_t& variable) {
  const auto refuse = [&variable](std::string_view what, std::string_view advice) {
    fail("'{}' is {}; save {} instead", variable.name, what, advice);
  };
  if (variable.class_type == MAT_C_STRUCT) refuse("a struct", "one of its fields");
  if (variable.class_type == MAT_C_CELL) refuse("a cell array", "cat(3, c{:})");
  if (variable.class_type == MAT_C_SPARSE) refuse("sparse", "full(x)");
  if (variable.class_type == MAT_C_CHAR) refuse("text (char)", "numbers");
  if (variable.isComplex != 0) refuse("complex", "real(x), imag(x) or abs(x)");
  const auto* found =
      std::ranges::find(numeric_classes, variable.class_type, &NumericClass::mat_class);
  if (found == numeric_classes.end()) {
    refuse("an object, a function or of another class that matio does not know",
           "a numeric array, with the option -v7,");
  }
  return found->dtype;
}

// A part's array in MATLAB's order, as it fills up.
struct Collected {
  Part part;
  Array data;
  std::int64_t items = 0;

  void add(const Array& piece) {
    const Dims page = part.page();
    const std::int64_t page_bytes = byte_count(page, part.dtype);
    if (page_bytes == 0 || items == part.batch.product()) return;
    const int size = size_of(part.dtype);
    for (std::int64_t i = 0; i < piece.shape().product() / page.product(); ++i, ++items) {
      for (std::int64_t channel = 0; channel < page[2]; ++channel) {
        gather(bytes_of(piece) + i * page_bytes + channel * size,
               {page[1], page[0], page[2], page[1] * page[2]}, part.dtype,
               bytes_of(data) + items * page_bytes + channel * page_bytes / page[2]);
      }
    }
  }

  [[nodiscard]] Dims mat_shape() const {
    return joined(axes(part.page(), 0, std::max(part.item.size(), 2)), reversed(part.batch));
  }

  // Uncompressed in version 5: a tag, and elements for the flags, sides, name and data.
  [[nodiscard]] std::int64_t stored_bytes() const {
    const auto element = [](std::int64_t bytes) { return 8 + (bytes + 7) / 8 * 8; };
    return 8 + element(8) + element(4 * mat_shape().size()) +
           element(part.name.size() <= 4 ? 0 : std::ssize(part.name)) +
           element(byte_count(part.shape(), part.dtype));
  }
};

void save(const OutputFile& file, const std::vector<Collected>& arrays, bool version_7_3) {
  watch_log();
  errno = 0;
  Mat mat(Mat_CreateVer(file.temporary_path().c_str(), nullptr,
                        version_7_3 ? MAT_FT_MAT73 : MAT_FT_MAT5),
          Mat_Close);
  bool written = mat != nullptr;
  std::int64_t expected_bytes = mat_header_bytes;
  for (const Collected& array : arrays) {
    const Dims shape = array.mat_shape();
    std::vector<std::size_t> sides(shape.begin(), shape.end());
    const auto* type = std::ranges::find(numeric_classes, array.part.dtype, &NumericClass::dtype);
    const Variable variable(
        Mat_VarCreate(array.part.name.c_str(), type->mat_class, type->mat_type, shape.size(),
                      sides.data(), bytes_of(array.data), MAT_F_DONT_COPY_DATA),
        Mat_VarFree);
    written = written && Mat_VarWrite(mat.get(), variable.get(), MAT_COMPRESSION_NONE) == 0;
    expected_bytes += array.stored_bytes();
  }
  written = written && Mat_Close(mat.release()) == 0 && logged_error.empty();
  // In version 5, matio does not check its own writes.
  if (written && (version_7_3 || file.size() >= expected_bytes)) return;
  fail("cannot write it: {}", errno != 0 ? std::strerror(errno) : logged_error);
}

}  // namespace

Source read_mat(const SharedFile& file, const std::string& variable) {
  const Mat mat = open_mat(*file);
  const std::shared_ptr<matvar_t> chosen = choose(variables_of(mat.get()), variable, file->path());
  const DType dtype = dtype_of_variable(*chosen);
  watch_log();  // What matio disliked in other variables does not matter.
  check_read(chosen->rank >= 2);
  Dims sides;
  for (int axis = 0; axis < chosen->rank; ++axis) sides.push_back(chosen->dims[axis]);
  const std::int64_t rows = sides[0];
  const std::int64_t cols = sides[1];

  if (const std::int64_t bytes = byte_count(sides, dtype); bytes > 0) {
    const mat_ft version = Mat_GetVersion(mat.get());
    if (version == MAT_FT_MAT4) file->require(0, sides.product());
    if (version == MAT_FT_MAT5) check_mat_variable(*file, chosen->name, sides.product());
    check_read(Mat_VarReadDataAll(mat.get(), chosen.get()) == 0 && chosen->data != nullptr &&
               chosen->nbytes == static_cast<std::size_t>(bytes));
  }
  const auto read_pages = [=](std::int64_t first, std::int64_t count, std::byte* to) {
    const std::int64_t page_bytes = rows * cols * size_of(dtype);
    for (std::int64_t i = 0; i < count; ++i) {
      gather(static_cast<const std::byte*>(chosen->data) + (first + i) * page_bytes,
             {rows, cols, 1, rows}, dtype, to + i * page_bytes);
    }
  };
  return {.shape = joined(reversed(axes(sides, 2, sides.size())), {rows, cols}),
          .dtype = dtype,
          .read = by_pages(rows * cols, dtype, read_pages),
          .pairs_are_planes = true};
}

std::vector<std::string> mat_variables(const std::string& path) {
  std::vector<std::string> names;
  for (const Variable& variable : variables_of(open_mat(InputFile(path)).get())) {
    names.emplace_back(variable->name);
  }
  return names;
}

Sink write_mat(const OutputFile& file, const std::vector<Part>& parts, bool version_7_3) {
  const auto arrays = std::make_shared<std::vector<Collected>>();
  for (const Part& part : parts) {
    arrays->push_back({part, Array(part.shape(), part.dtype)});
    version_7_3 = version_7_3 || arrays->back().stored_bytes() > INT_MAX;
  }
  return {.write =
              [arrays](const std::vector<Array>& pieces) {
                for (std::size_t i = 0; i < pieces.size(); ++i) (*arrays)[i].add(pieces[i]);
              },
          .finish = [&file, arrays, version_7_3] { save(file, *arrays, version_7_3); }};
}

}  // namespace tilewise::cli
