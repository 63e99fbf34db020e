#pragma once

#include <fmt/format.h>
#include <unistd.h>

#include <cstdio>

namespace tilewise::cli {

// A bar on standard error, if that is a terminal. It leaves the line empty again.
class Progress {
 public:
  explicit Progress(bool wanted) : is_visible_(wanted && isatty(STDERR_FILENO) != 0) {}
  ~Progress() {
    if (percent_ >= 0) std::fprintf(stderr, "\r%*s\r", width + 7, "");
  }
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;

  // Work that is done in one step shows nothing.
  void show(double share) {
    const int percent = static_cast<int>(100 * share);
    if (!is_visible_ || percent == percent_ || (percent == 100 && percent_ < 0)) return;
    percent_ = percent;
    fmt::print(stderr, "\r[{:<{}}] {:3}%", std::string(width * percent / 100, '#'), width, percent);
  }

 private:
  static constexpr int width = 40;

  bool is_visible_;
  int percent_ = -1;
};

}  // namespace tilewise::cli
