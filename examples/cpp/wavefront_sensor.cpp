// A Shack-Hartmann sensor's loop on an extended scene: corrects each frame, and measures its slopes
// against the middle lenslet. On a GPU, one CUDA graph uploads, locates and downloads.
//
//   wavefront_sensor [FRAMES DARK FLAT]
//
// The files hold raw uint16 frames of the size below. Without them it makes frames of its own.
#ifdef WITH_CUDA
#include <cuda_runtime.h>
#endif

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <functional>
#include <iostream>
#include <iterator>
#include <span>
#include <stdexcept>
#include <string>
#include <tilewise/tilewise.hpp>
#include <utility>
#include <vector>

namespace tw = tilewise;

constexpr int lenslets = 16;  // Along each side.
constexpr int pitch = 26;     // Pixels a lenslet.
constexpr int search = 3;     // Slopes saturate at this many pixels.
constexpr int side = lenslets * pitch;
constexpr std::size_t pixels = std::size_t{side} * side;

using Raw = std::vector<std::uint16_t>;
using Measure = std::function<std::vector<float>(std::span<const float> frame)>;

tw::Location locate_lenslets(const float* frame, tw::Device device, const tw::Context& context) {
  constexpr int corner = lenslets / 2 * pitch + search;
  tw::ConstView middle = tw::view(frame + corner * side + corner, {side, side}, device);
  middle.shape = {pitch - 2 * search, pitch - 2 * search};
  return tw::locate(tw::windows(tw::view(frame, {side, side}, device), pitch), middle, {}, context);
}

std::vector<float> measure_on_cpu(std::span<const float> frame) {
  const tw::Array shift = locate_lenslets(frame.data(), tw::Device::cpu(), {}).shift;
  return {shift.values<float>().begin(), shift.values<float>().end()};
}

#ifdef WITH_CUDA
void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

// Its stream, graph and pinned memory last until the program ends.
Measure measure_on_gpu() {
  constexpr std::size_t values = 2 * lenslets * lenslets;
  const tw::Array memory({side, side}, tw::DType::float32, tw::Device::cuda());
  auto* const on_gpu = static_cast<float*>(memory.view().data);
  float* frame = nullptr;
  float* slopes = nullptr;
  cudaStream_t stream = nullptr;
  check(cudaMallocHost(&frame, pixels * sizeof(float)));
  check(cudaMallocHost(&slopes, values * sizeof(float)));
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  locate_lenslets(on_gpu, tw::Device::cuda(), {.stream = stream});  // The first call compiles.

  cudaGraph_t graph = nullptr;
  cudaGraphExec_t replay = nullptr;
  check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  check(cudaMemcpyAsync(on_gpu, frame, pixels * sizeof(float), cudaMemcpyDefault, stream));
  const tw::Location found = locate_lenslets(on_gpu, tw::Device::cuda(), {.stream = stream});
  check(cudaMemcpyAsync(slopes, found.shift.view().data, values * sizeof(float), cudaMemcpyDefault,
                        stream));
  check(cudaStreamEndCapture(stream, &graph));
  check(cudaGraphInstantiateWithFlags(&replay, graph, 0));

  return [=, kept = std::pair(memory, found)](std::span<const float> corrected) {
    std::ranges::copy(corrected, frame);
    check(cudaGraphLaunch(replay, stream));
    check(cudaStreamSynchronize(stream));
    return std::vector<float>(slopes, slopes + values);
  };
}
#endif

Raw read_frames(const char* path) {
  const std::uintmax_t bytes = std::filesystem::file_size(path);
  Raw frames(bytes / 2);
  std::ifstream file(path, std::ios::binary);
  if (bytes == 0 || bytes % (2 * pixels) != 0 ||
      !file.read(reinterpret_cast<char*>(frames.data()), static_cast<std::streamsize>(bytes))) {
    throw std::runtime_error(std::string(path) + " does not hold whole frames of side " +
                             std::to_string(side));
  }
  return frames;
}

// What a camera with an uneven dark and gain makes of `light(x, y)`.
Raw expose(const std::function<double(int, int)>& light) {
  Raw frame(pixels);
  for (int i = 0; i < side * side; ++i) {
    const double gain = 1 + 0.03 * (i % 13);
    frame[i] = static_cast<std::uint16_t>(100 + i % 7 * 30 + gain * light(i % side, i / side));
  }
  return frame;
}

// The first lenslet's view is moved by (-defocus, -defocus).
Raw defocused(double defocus) {
  const auto along = [defocus](int pixel) {
    const int lenslet = pixel / pitch;
    return pixel % pitch - defocus * (2.0 * lenslet / lenslets - 1);
  };
  return expose([&](int col, int row) {
    const double x = along(col);
    const double y = along(row);
    return 4000 + 900 * (std::sin(0.7 * x + 0.2 * y) + std::sin(0.6 * y - 0.3 * x));
  });
}

int main(int argc, char** argv) try {
  if (argc != 1 && argc != 4)
    throw std::runtime_error("usage: wavefront_sensor [FRAMES DARK FLAT]");
  const bool has_files = argc == 4;
  const Raw dark = has_files ? read_frames(argv[2]) : expose([](int, int) { return 0; });
  const Raw flat = has_files ? read_frames(argv[3]) : expose([](int, int) { return 4000; });
  Raw frames = has_files ? read_frames(argv[1]) : Raw();
  for (int step = 1; !has_files && step <= 4; ++step) {
    std::ranges::copy(defocused(0.4 * step), std::back_inserter(frames));
  }

  Measure measure = measure_on_cpu;
#ifdef WITH_CUDA
  if (!tw::info().gpus.empty()) measure = measure_on_gpu();
#endif

  std::vector<float> corrected(pixels);
  std::vector<float> slopes;
  for (std::size_t first = 0; first < frames.size(); first += pixels) {
    for (std::size_t i = 0; i < pixels; ++i) {
      corrected[i] =
          static_cast<float>(frames[first + i] - dark[i]) / static_cast<float>(flat[i] - dark[i]);
    }
    slopes = measure(corrected);  // A real loop would now move its mirror.
    std::cout << "the first lenslet's slope is (" << slopes[0] << ", " << slopes[1] << ")\n";
  }
  return has_files || std::abs(slopes[0] + 1.6) < 0.01 ? EXIT_SUCCESS : EXIT_FAILURE;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return EXIT_FAILURE;
}
