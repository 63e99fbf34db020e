// tilewise.internal.unfilled(size, class), an oct-file: as `zeros`, but the elements are not set.
// Octave fills every array that it makes, on one thread and in small pages, which takes ten times
// as long as most operations. Its MEX API has no way round that. Without the memory it gives {}.
#include <octave/oct.h>
#include <octave/parse.h>

#include <memory>
#include <new>
#include <string>

namespace {

template <class Values>
octave_value unfilled(const dim_vector& size) {
  using Element = typename Values::element_type;
  return Values(Array<Element>(std::allocator<Element>().allocate(size.safe_numel()), size));
}

octave_value unfilled(const octave_value_list& arguments) {
  dim_vector size;
  octave::get_dimensions(arguments(0), "unfilled", size);
  const std::string name = arguments(1).string_value();
  if (name == "double") return unfilled<NDArray>(size);
  if (name == "single") return unfilled<FloatNDArray>(size);
  if (name == "uint8") return unfilled<uint8NDArray>(size);
  if (name == "uint16") return unfilled<uint16NDArray>(size);
  if (name == "int16") return unfilled<int16NDArray>(size);
  return octave::feval("zeros", arguments, 1)(0);  // The others are rare.
}

}  // namespace

DEFUN_DLD(unfilled, arguments, , "Makes the results of the package tilewise.") {
  if (arguments.length() != 2) error("unfilled: call a function such as tilewise.convolve instead");
  try {
    return unfilled(arguments);
  } catch (const std::bad_alloc&) {
    return octave_value(Cell());
  }
}
