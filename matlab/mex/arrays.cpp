#include "arrays.hpp"

#include <algorithm>
#include <array>
#include <memory>
#include <new>
#include <stdexcept>
#include <vector>

#include "layout.hpp"

namespace tilewise::matlab {
namespace {

struct Class {
  mxClassID id;
  const char* name;
  DType dtype;
};

constexpr auto classes = std::to_array<Class>({{mxDOUBLE_CLASS, "double", DType::float64},
                                               {mxSINGLE_CLASS, "single", DType::float32},
                                               {mxLOGICAL_CLASS, "logical", DType::boolean},
                                               {mxINT8_CLASS, "int8", DType::int8},
                                               {mxUINT8_CLASS, "uint8", DType::uint8},
                                               {mxINT16_CLASS, "int16", DType::int16},
                                               {mxUINT16_CLASS, "uint16", DType::uint16},
                                               {mxINT32_CLASS, "int32", DType::int32},
                                               {mxUINT32_CLASS, "uint32", DType::uint32},
                                               {mxINT64_CLASS, "int64", DType::int64},
                                               {mxUINT64_CLASS, "uint64", DType::uint64}});

#ifdef HAVE_OCTAVE
// Octave 7 copies an array from mxCreate... when it is returned, but not one that a function made.
// From about this size on, the copy takes longer than that call.
constexpr double large_bytes = 64 << 10;

mxArray* call_unfilled(const Dims& size, const Class& type) {
  std::array arguments{mxCreateDoubleMatrix(1, size.size(), mxREAL), mxCreateString(type.name)};
  std::ranges::copy(size, static_cast<double*>(mxGetData(arguments[0])));
  mxArray* array = nullptr;
  if (mexCallMATLABWithTrap(1, &array, arguments.size(), arguments.data(),
                            "tilewise.internal.unfilled") != nullptr) {
    throw std::runtime_error(
        "tilewise.internal.unfilled failed; build and install the package again");
  }
  if (mxIsCell(array)) throw std::bad_alloc();
  return array;
}
#endif

mxArray* create(const Dims& size, const Class& type) {
#ifdef HAVE_OCTAVE
  double bytes = size_of(type.dtype);
  for (const std::int64_t extent : size) bytes *= std::max(static_cast<double>(extent), 1.0);
  if (bytes >= large_bytes) return call_unfilled(size, type);
#endif
  const std::vector<mwSize> dimensions(size.begin(), size.end());
  return type.id == mxLOGICAL_CLASS
             ? mxCreateLogicalArray(size.size(), dimensions.data())
             : mxCreateNumericArray(size.size(), dimensions.data(), type.id, mxREAL);
}

}  // namespace

std::optional<DType> dtype_of_array(const mxArray* array) {
  const auto* found = std::ranges::find(classes, mxGetClassID(array), &Class::id);
  return found == classes.end() ? std::nullopt : std::optional(found->dtype);
}

std::optional<DType> dtype_of_class(std::string_view class_name) {
  const auto* found = std::ranges::find(classes, class_name, &Class::name);
  return found == classes.end() ? std::nullopt : std::optional(found->dtype);
}

Array allocate(const Dims& size, DType dtype, Device /*device*/) {
  mxArray* array = create(size, *std::ranges::find(classes, dtype, &Class::dtype));
  return Array(column_major(mxGetData(array), dtype, size),
               std::shared_ptr<void>(std::shared_ptr<void>(), array));
}

mxArray* to_mx(const Array& allocated) { return static_cast<mxArray*>(allocated.owner().get()); }

mxArray* make_struct(const Fields& fields) {
  mxArray* result = mxCreateStructMatrix(1, 1, 0, nullptr);
  for (const auto& [name, value] : fields) {
    mxSetFieldByNumber(result, 0, mxAddField(result, name.c_str()), value);
  }
  return result;
}

}  // namespace tilewise::matlab
