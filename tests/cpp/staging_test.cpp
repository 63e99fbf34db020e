// run_staged, with host code in the place of a kernel.
#include <numeric>
#include <random>
#include <thread>
#include <vector>

#include "checks.hpp"
#include "cuda/runtime/launch.hpp"
#include "emulated.hpp"

namespace tilewise::cuda {
namespace {

using Bytes = std::vector<std::uint8_t>;

Bytes random_bytes(std::size_t count) {
  std::mt19937_64 random(count);
  Bytes bytes(count);
  std::uint64_t bits = 0;
  for (std::uint8_t *at = bytes.data(), *end = at + count; at != end; ++at, bits >>= 8) {
    if (bits == 0) bits = random();
    *at = static_cast<std::uint8_t>(bits);
  }
  return bytes;
}

// Fills each item's result with a sequence that depends on all its inputs' elements, in order.
void digest(const Arrays& arrays) {
  for (std::int64_t item = 0; item < arrays.batch.count(); ++item) {
    std::uint64_t hash = 0;
    for (int i = 0; i < arrays.input_count; ++i) {
      const Operand& input = arrays.inputs[i];
      const int size = size_of(input.dtype);
      const std::int64_t first = arrays.batch.offset(input.batch_strides, item);
      for (std::int64_t k = 0, count = input.planes * input.pixels(); k < count; ++k) {
        const std::int64_t row = k / input.cols;
        const std::int64_t at = first + row / input.rows * input.plane_stride +
                                row % input.rows * input.row_stride +
                                k % input.cols * input.col_stride;
        std::uint64_t element = 0;
        std::memcpy(&element, static_cast<const char*>(input.data) + at * size, size);
        hash = hash * 1000003 + element;
      }
    }
    for (const Result& result : std::span(arrays.results).first(arrays.result_count)) {
      std::generate_n(static_cast<std::uint64_t*>(result.data) + item * result.item_size(),
                      result.item_size(), [&] { return hash++; });
    }
  }
}

struct Traffic {
  std::int64_t chunks = 0;
  std::int64_t uploaded = 0;
  std::int64_t peak = 0;
};

Traffic expect_same_as_on_host(Arrays arrays, const Queue& queue = {}) {
  // The results lie one after the other.
  const auto place_results = [&arrays] {
    const std::span results = std::span(arrays.results).first(arrays.result_count);
    std::int64_t size = 0;
    for (const Result& result : results) size += arrays.batch.count() * result.item_size();
    std::vector<std::uint64_t> memory(size);
    std::uint64_t* start = memory.data();
    for (Result& result : results) {
      result.dtype = DType::uint64;
      result.data = start;
      start += arrays.batch.count() * result.item_size();
    }
    return memory;
  };
  const std::vector<std::uint64_t> expected = place_results();
  digest(arrays);

  const Counter uploaded("uploaded");
  const std::int64_t memory = emulator_count("memory");
  emulator_count("peak");
  std::int64_t chunks = 0;
  const std::vector<std::uint64_t> actual = place_results();
  run_staged(arrays, queue, [&](const Arrays& chunk, const Queue& chunk_queue) {
    ++chunks;
    for (int axis = 0; axis < chunk.batch.rank; ++axis) EXPECT_GT(chunk.batch.extents[axis], 1);
    for (int i = 0; i < chunk.input_count; ++i) EXPECT_FALSE(chunk.inputs[i].on_host);
    emulator_queue(chunk_queue.stream, [chunk] { digest(chunk); });
  });
  EXPECT_TRUE(actual == expected);
  return {chunks, uploaded.growth(), emulator_count("peak") - memory};
}

Operand images(const Bytes& memory, std::int64_t rows, std::int64_t cols, BatchStrides strides) {
  return {.data = memory.data(),
          .dtype = DType::uint8,
          .rows = rows,
          .cols = cols,
          .plane_stride = rows * cols,
          .row_stride = cols,
          .batch_strides = strides};
}

Arrays arrays_of(Batch batch, std::vector<Operand> inputs, std::int64_t result_cols = 4) {
  Arrays arrays{.batch = batch,
                .inputs = {},
                .input_count = static_cast<int>(inputs.size()),
                .results = {{{.cols = result_cols}}}};
  std::ranges::copy(inputs, arrays.inputs.begin());
  return arrays;
}

ScopedVariable cap(std::int64_t bytes) { return {"TILEWISE_STAGING_BYTES", std::to_string(bytes)}; }

TEST(Staging, HandlesAnyStridesTypesAndCaps) {
  const Bytes memory = random_bytes(200'000);
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): failures must repeat.
  const auto draw = [&](int low, int high) {
    return std::uniform_int_distribution(low, high)(random);
  };
  const auto stride = [&] { return draw(0, 3) == 0 ? draw(-1, 1) : draw(-150, 150); };
  const LazyStream stream;
  for (int trial = 0; trial < 400; ++trial) {
    SCOPED_TRACE(trial);
    Arrays arrays = arrays_of({.rank = draw(0, 3)}, std::vector<Operand>(draw(1, 2)), draw(1, 9));
    for (int axis = 0; axis < arrays.batch.rank; ++axis) arrays.batch.extents[axis] = draw(2, 7);
    for (Operand& input : std::span(arrays.inputs).first(2)) {
      input = {.data = memory.data() + memory.size() / 2,
               .dtype = std::array{DType::uint8, DType::int16, DType::float32,
                                   DType::float64}[draw(0, 3)],
               .on_host = draw(0, 5) != 0,
               .planes = draw(1, 3),
               .rows = draw(1, 5),
               .cols = draw(1, 5),
               .plane_stride = stride(),
               .row_stride = stride(),
               .col_stride = stride()};
      for (int axis = 0; axis < arrays.batch.rank; ++axis) input.batch_strides[axis] = stride();
    }
    const ScopedVariable limit = cap(1 << draw(6, 17));
    expect_same_as_on_host(arrays, trial % 2 == 0 ? Queue{} : stream.queue());
    ASSERT_EQ(emulator_count("unfinished"), 0);
    ASSERT_EQ(emulator_count("memory"), 0);
  }
}

TEST(Staging, KeepsToTheCapAndSendsABankOnce) {
  const Bytes frames = random_bytes(1000 * 64);
  const Bytes bank = random_bytes(4 * 9);
  const ScopedVariable limit = cap(20'000);
  const Traffic traffic = expect_same_as_on_host(
      arrays_of({2, {1000, 4}}, {images(frames, 8, 8, {64, 0}), images(bank, 3, 3, {0, 9})}));
  EXPECT_LE(traffic.peak, 20'000);
  EXPECT_EQ(traffic.uploaded, frames.size() + bank.size());
}

TEST(Staging, SendsAnImageOnceForAllTheChunksThatShareIt) {
  const Bytes frames = random_bytes(6 * 900);
  const Bytes bank = random_bytes(7 * 9);
  const ScopedVariable limit = cap(8000);
  const Traffic traffic = expect_same_as_on_host(
      arrays_of({2, {6, 7}}, {images(frames, 30, 30, {900, 0}), images(bank, 3, 3, {0, 9})}, 60));
  EXPECT_GT(traffic.chunks, 6);
  EXPECT_LE(traffic.peak, 8000);
  EXPECT_EQ(traffic.uploaded, frames.size() + bank.size());
}

TEST(Staging, SendsOverlappingWindowsAsTheirFrame) {
  const Bytes frame = random_bytes(64 * 64);
  Operand windows = images(frame, 16, 16, {64, 1});
  windows.row_stride = 64;
  EXPECT_EQ(expect_same_as_on_host(arrays_of({2, {49, 49}}, {windows})).uploaded, frame.size());
}

TEST(Staging, SendsNoneOfTheGapsOfACrop) {
  const Bytes frames = random_bytes(10 * 64 * 64);
  Operand crops = images(frames, 8, 8, {64 * 64});
  crops.row_stride = 64;
  EXPECT_EQ(expect_same_as_on_host(arrays_of({1, {10}}, {crops})).uploaded, 10 * 8 * 8);
}

TEST(Staging, StreamsItemsLargerThanThePinnedMemory) {
  constexpr std::int64_t rows = 1500;
  constexpr std::int64_t cols = 1501;
  const Bytes frames = random_bytes((rows + 1) * (cols + 3) * 8);
  Operand crops = images(frames, rows, cols, {1});
  crops.dtype = DType::float64;
  crops.row_stride = cols + 3;
  const ScopedVariable limit = cap(1000);
  const int threads = info().threads;
  set_num_threads(2);  // More would pin more.
  const Traffic traffic = expect_same_as_on_host(arrays_of({1, {2}}, {crops}, rows * cols));
  set_num_threads(threads);
  EXPECT_EQ(traffic.peak, 2 * rows * cols * 8);
  EXPECT_LT(emulator_count("pinned"), traffic.peak);
}

TEST(Staging, GathersManyChunksInEachPinnedPiece) {
  const Bytes frames = random_bytes(1000 * 4);
  const ScopedVariable limit = cap(3'000'000);
  const LazyStream stream;
  const Arrays arrays = arrays_of({1, {1000}}, {images(frames, 2, 2, {4})}, 2001);
  EXPECT_GT(expect_same_as_on_host(arrays, stream.queue()).chunks, 20);
}

TEST(Staging, BringsSeveralResultsBackThroughTheSamePieces) {
  const Bytes frames = random_bytes(1000 * 4);
  const ScopedVariable limit = cap(3'000'000);
  const LazyStream stream;
  Arrays arrays = arrays_of({1, {1000}}, {images(frames, 2, 2, {4})}, 1001);
  arrays.result_count = 3;
  arrays.results[2].cols = 702;
  EXPECT_GT(expect_same_as_on_host(arrays, stream.queue()).chunks, 10);
}

TEST(Staging, WaitsUntilTheCallersScratchIsFree) {
  const Bytes frames = random_bytes(100 * 64);
  const LazyStream stream;
  const Allocator still_in_use = [&](const Dims& shape, DType dtype, Device device) {
    const Array array(shape, dtype, device);
    set_to_zero(array.view().data, shape.product(), stream.queue());
    return array;
  };
  const ScopedVariable limit = cap(2000);
  expect_same_as_on_host(arrays_of({1, {100}}, {images(frames, 8, 8, {64})}),
                         {.stream = stream.handle(), .scratch = &still_in_use});
}

TEST(Staging, LeavesNothingInFlightAfterAnException) {
  const Bytes frames = random_bytes(100 * 64);
  Arrays arrays = arrays_of({1, {100}}, {images(frames, 8, 8, {64})});
  std::vector<float> result(100 * 4);
  arrays.results[0].data = result.data();
  const ScopedVariable limit = cap(2000);
  const LazyStream stream;
  int chunks = 0;
  const Work fail_third = [&](const Arrays&, const Queue&) {
    if (++chunks == 3) throw Error(Error::Kind::value, "third");
  };
  EXPECT_THAT([&] { run_staged(arrays, stream.queue(), fail_third); },
              throws(Error::Kind::value, "third"));
  stream.finish();  // Runs the frees, which are all that may be left.
  EXPECT_EQ(emulator_count("unfinished"), 0);
  EXPECT_EQ(emulator_count("memory"), 0);

  std::ranges::fill(result, 7);
  expect_same_as_on_host(arrays);
  EXPECT_THAT(result, testing::Each(7));
}

TEST(Staging, WorksAgainAfterRunningOutOfMemory) {
  const Bytes frames = random_bytes(100 * 64);
  const Arrays arrays = arrays_of({1, {100}}, {images(frames, 8, 8, {64})});
  {
    const ScopedVariable small_gpu("TILEWISE_EMULATOR_MEMORY", "5000");
    EXPECT_THAT([&] { expect_same_as_on_host(arrays); }, throws(Error::Kind::memory, "6400 bytes"));
  }
  EXPECT_EQ(emulator_count("memory"), 0);
  expect_same_as_on_host(arrays);
}

TEST(Staging, RefusesABadCapAndACapturingStream) {
  const Bytes frames = random_bytes(64);
  const Arrays arrays = arrays_of({}, {images(frames, 8, 8, {})});
  const LazyStream stream;
  stream.set_capturing(true);
  EXPECT_THAT([&] { expect_same_as_on_host(arrays, stream.queue()); },
              throws(Error::Kind::value, "CUDA graph"));
  const ScopedVariable limit("TILEWISE_STAGING_BYTES", "1GB");
  EXPECT_THAT([&] { expect_same_as_on_host(arrays); }, throws(Error::Kind::value, "'1GB'"));
}

TEST(Staging, ServesManyThreadsAtOnce) {
  const ScopedVariable limit = cap(4000);
  std::vector<std::jthread> threads(8);
  for (int i = 0; i < 8; ++i) {
    threads[i] = std::jthread([count = 300 + i] {
      const Bytes frames = random_bytes(count * 64);
      for (int call = 0; call < 5; ++call) {
        expect_same_as_on_host(arrays_of({1, {count}}, {images(frames, 8, 8, {64})}));
      }
    });
  }
}

TEST(Upload, ReadsItsSourceAtOnceAndDoesNotWaitForTheStream) {
  const LazyStream stream;
  const Bytes expected = random_bytes(5000);
  const auto data = std::static_pointer_cast<std::uint8_t>(allocate(expected.size(), 0));
  Bytes source = expected;
  upload(data.get(), source.data(), source.size(), stream.queue());
  std::ranges::fill(source, 0);
  EXPECT_EQ(emulator_count("unfinished"), 1);
  stream.finish();
  EXPECT_EQ(Bytes(data.get(), data.get() + expected.size()), expected);
}

}  // namespace
}  // namespace tilewise::cuda
