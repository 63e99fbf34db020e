#include <algorithm>

#include "cuda/planning/job.hpp"
#include "cuda/scatter/parameters.hpp"

namespace tilewise::cuda {

void scatter(const void* from, DType dtype, const View& to, const Queue& queue) {
  using Arguments = device::ScatterArguments;
  static_assert(Arguments::max_rank == Dims::capacity);
  Arguments arguments{
      .from = from, .to = to.data, .count = to.shape.product(), .rank = to.shape.size()};
  std::ranges::copy(to.shape, std::begin(arguments.extents));
  std::ranges::copy(to.strides, std::begin(arguments.strides));
  const device::ScatterShape shape{code_of(dtype), code_of(to.dtype)};
  const Plan copy{.kernel = specialise("scatter", shape),
                  .blocks = narrow(divide_up(arguments.count, Arguments::threads)),
                  .threads = Arguments::threads};
  launch(copy, &arguments, nullptr, queue);
}

}  // namespace tilewise::cuda
