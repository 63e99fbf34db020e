// Convolves two small images with one mask, in the caller's GPU memory and on the caller's stream.
#include <cuda_runtime.h>

#include <cstddef>
#include <cstdlib>
#include <iostream>
#include <stdexcept>
#include <tilewise/tilewise.hpp>
#include <vector>

namespace tw = tilewise;

void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

int main() try {
  std::vector<float> values{1, 2, 3, 4, 5, 6};  // Two images of 1 x 3.
  const std::vector<float> mask{1, 10};         // A small mask may stay on the host.
  const tw::Dims shape{2, 1, 3};
  const std::size_t bytes = values.size() * sizeof(float);

  cudaStream_t stream = nullptr;
  float* images = nullptr;
  float* result = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  check(cudaMalloc(&images, bytes));
  check(cudaMalloc(&result, bytes));

  check(cudaMemcpyAsync(images, values.data(), bytes, cudaMemcpyHostToDevice, stream));
  tw::convolve(tw::view(images, shape, tw::Device::cuda()), tw::view(mask.data(), {1, 2}),
               {.mode = tw::Mode::same},
               {.out = tw::view(result, shape, tw::Device::cuda()), .stream = stream});
  check(cudaMemcpyAsync(values.data(), result, bytes, cudaMemcpyDeviceToHost, stream));
  check(cudaStreamSynchronize(stream));

  for (const float value : values) std::cout << value << ' ';  // 1 12 23 4 45 56
  std::cout << '\n';

  check(cudaFree(result));
  check(cudaFree(images));
  check(cudaStreamDestroy(stream));
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return EXIT_FAILURE;
}
