// The CPU's threads: the same bits from any number of them, concurrent callers, and fork.
#include <sys/wait.h>
#include <unistd.h>

#include <thread>
#include <vector>

#include "reference.hpp"

namespace tilewise {
namespace {

// The results of every operation, each large enough to be split between threads.
std::vector<float> everything() {
  static const Array frame = random_array<float>({300, 310});
  static const Array batch = random_array<float>({500, 12, 12});
  static const Array mask = random_array<float>({5, 5});
  static const Array weights = random_array<float>({500});
  static const Array matrix = array_of<float>({2, 3}, {0.9F, -0.3F, 20, 0.3F, 0.9F, -30});
  std::vector<float> all;
  for (const Array& result :
       {convolve(frame, mask), correlate(batch, mask), weighted_sum(batch, weights),
        dot(frame, frame), match(batch, mask), match(frame, mask), box_mean(frame, 9),
        box_sum(batch, 3), remap(frame, affine_grid(matrix, 200)), warp_affine(frame, matrix)}) {
    all.insert(all.end(), result.values<float>().begin(), result.values<float>().end());
  }
  return all;
}

class Threads : public testing::Test {
 protected:
  Threads() {
    set_num_threads(1);
    expected = everything();
    set_num_threads(8);  // More than a small machine has: two threads hide most faults.
  }
  ~Threads() override { set_num_threads(before); }

  int before = info().threads;
  std::vector<float> expected;
};

TEST_F(Threads, AnyNumberGivesTheSameBits) {
  for (const int count : {2, 3, 16}) {
    set_num_threads(count);
    EXPECT_TRUE(everything() == expected) << count << " threads";
  }
}

TEST_F(Threads, CallersMayRunAtOnceAndChangeTheNumber) {
  std::vector<std::jthread> callers;
  for (int i = 1; i <= 6; ++i) {
    callers.emplace_back([this, i] {
      set_num_threads(i);
      EXPECT_TRUE(everything() == expected);
    });
  }
}

TEST_F(Threads, AChildForkedDuringACallComputesTheSame) {
  ASSERT_TRUE(everything() == expected);
  const std::jthread busy([](const std::stop_token& stop) {
    while (!stop.stop_requested()) everything();
  });
  for (int i = 0; i < 3; ++i) {
    const pid_t child = fork();
    if (child == 0) {
      alarm(60);  // Ends a child that hangs.
      _exit(everything() == expected ? 0 : 1);
    }
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
  }
}

}  // namespace
}  // namespace tilewise
