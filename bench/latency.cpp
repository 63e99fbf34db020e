// Times a small `match` from C++ with its synchronisation, beside an empty kernel with its own, and
// prints the figures as JSON. The sizes are those of the workload match-50.
#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cmath>
#include <cstdlib>
#include <exception>
#include <new>
#include <random>
#include <stdexcept>
#include <string>
#include <vector>

#include "cuda/runtime/card.hpp"
#include "cuda/runtime/compiler.hpp"
#include "tilewise/tilewise.hpp"

namespace {

namespace cuda = tilewise::cuda;
using tilewise::Array;

constexpr int pairs = 50;
constexpr int region_side = 26;
constexpr int template_side = 20;
constexpr int shifts = region_side - template_side + 1;
constexpr int calls = 10'000;
constexpr int warm_up_calls = 200;

std::atomic<std::size_t> allocations = 0;

Array random_images(int side) {
  Array images({pairs, side, side}, tilewise::DType::float64);
  std::mt19937 generator(side);
  std::uniform_real_distribution<double> uniform(-1, 1);
  std::ranges::generate(images.values<double>(), [&] { return uniform(generator); });
  return images;
}

// The driver's calls for one stream, in the card's primary context as a CUDA program has it.
class Stream {
 public:
  Stream() {
    cuda::check(cu_.cuStreamCreate(&stream_, cuda::api::stream_non_blocking), "make a stream");
    const cuda::Compiled empty = cuda::compile(
        cuda::nvrtc(), "empty", "extern \"C\" __global__ void empty() {}", card_.limits.arch);
    cuda::api::Module loaded = nullptr;
    cuda::check(cu_.cuModuleLoadData(&loaded, empty.cubin.data()), "load a kernel");
    cuda::check(cu_.cuModuleGetFunction(&empty_, loaded, "empty"), "load a kernel");
  }

  [[nodiscard]] void* handle() const { return stream_; }

  void wait() const { cuda::check(cu_.cuStreamSynchronize(stream_), "finish its work"); }

  void launch_empty_kernel() const {
    const cuda::api::LaunchConfig config{.grid = {1, 1, 1}, .block = {32, 1, 1}, .stream = stream_};
    cuda::check(cu_.cuLaunchKernelEx(&config, empty_, nullptr, nullptr), "launch a kernel");
  }

  [[nodiscard]] Array upload(const Array& host) const {
    Array gpu(host.shape(), host.dtype(), tilewise::Device::cuda());
    const auto values = host.values<double>();
    cuda::check(
        cu_.cuMemcpyHtoDAsync_v2(gpu.view().data, values.data(), values.size_bytes(), stream_),
        "upload");
    wait();
    return gpu;
  }

  [[nodiscard]] Array download(const Array& gpu) const {
    Array host(gpu.shape(), gpu.dtype());
    const auto values = host.values<double>();
    cuda::check(
        cu_.cuMemcpyDtoHAsync_v2(values.data(), gpu.view().data, values.size_bytes(), stream_),
        "download");
    wait();
    return host;
  }

 private:
  const cuda::api::Driver& cu_ = cuda::driver();
  const cuda::Card& card_ = cuda::card(0);
  cuda::ContextScope scope_{card_};
  cuda::api::Stream stream_ = nullptr;
  cuda::api::Function empty_ = nullptr;
};

template <class Call>
double seconds_of(const Call& call, const Stream& stream) {
  const auto start = std::chrono::steady_clock::now();
  call();
  stream.wait();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

std::string percentiles(std::vector<double> times) {
  std::ranges::sort(times);
  return fmt::format(R"({{"median": {}, "99.9th percentile": {}}})", times[times.size() / 2],
                     times[times.size() * 999 / 1000]);
}

void measure() {
  const Stream stream;
  const Array host_regions = random_images(region_side);
  const Array host_templates = random_images(template_side);
  const Array regions = stream.upload(host_regions);
  const Array templates = stream.upload(host_templates);
  const Array scores({pairs, shifts, shifts}, regions.dtype(), regions.device());
  const tilewise::Context context{.out = scores.view(), .stream = stream.handle()};
  const auto match = [&] {
    tilewise::match(regions, templates, tilewise::Metric::product, context);
  };
  const auto empty = [&] { stream.launch_empty_kernel(); };

  for (int i = 0; i < warm_up_calls; ++i) {
    seconds_of(match, stream);
    seconds_of(empty, stream);
  }
  const Array expected = tilewise::match(host_regions, host_templates, tilewise::Metric::product);
  const Array computed = stream.download(scores);
  if (!std::ranges::equal(computed.values<double>(), expected.values<double>(),
                          [](double a, double b) { return std::abs(a - b) < 1e-10; })) {
    throw std::runtime_error("the GPU's scores differ from the CPU's");
  }

  // The two take turns, so that a change of the clocks or of the host's load meets both.
  std::vector<double> match_times(calls);
  std::vector<double> empty_times(calls);
  allocations = 0;
  for (int i = 0; i < calls; ++i) {
    match_times[i] = seconds_of(match, stream);
    empty_times[i] = seconds_of(empty, stream);
  }
  const std::size_t allocations_while_timed = allocations;
  fmt::print("{{\"match\": {}, \"empty\": {}, \"allocations\": {}}}\n", percentiles(match_times),
             percentiles(empty_times), allocations_while_timed);
}

}  // namespace

// NOLINTBEGIN(*-no-malloc): these count the library's allocations.
void* operator new(std::size_t bytes) {
  ++allocations;
  if (void* data = std::malloc(std::max<std::size_t>(bytes, 1))) return data;
  throw std::bad_alloc();
}
void operator delete(void* data) noexcept { std::free(data); }
void operator delete(void* data, std::size_t /*bytes*/) noexcept { std::free(data); }
// NOLINTEND(*-no-malloc)

int main() {
  try {
    measure();
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 1;
  }
}
