// Convolves two small images with one mask, in host memory.
#include <cstdlib>
#include <iostream>
#include <tilewise/tilewise.hpp>
#include <vector>

namespace tw = tilewise;

int main() try {
  const std::vector<float> images{1, 2, 3, 4, 5, 6};  // Two images of 1 x 3.
  const std::vector<float> mask{1, 10};

  const tw::Array result = tw::convolve(tw::view(images.data(), {2, 1, 3}),
                                        tw::view(mask.data(), {1, 2}), {.mode = tw::Mode::same});

  for (const float value : result.values<float>()) std::cout << value << ' ';  // 1 12 23 4 45 56
  std::cout << '\n';
} catch (const tw::Error& error) {
  std::cerr << error.what() << '\n';
  return EXIT_FAILURE;
}
