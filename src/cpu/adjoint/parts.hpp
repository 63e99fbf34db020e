// Long sums whose terms are shared among threads, in parts that follow from the problem alone.
#pragma once

#include <algorithm>
#include <cstdint>

#include "core/parallel.hpp"
#include "core/problem.hpp"
#include "cpu/adjoint/pixels.hpp"
#include "cpu/runtime/scratch.hpp"

namespace tilewise::cpu {

// Each item of the result is the sum over `units`. `add(item, begin, end, sums)` adds those of a
// range to an item's doubles.
template <class Add>
void sum_in_parts(std::int64_t items, std::int64_t units, double unit_nanoseconds,
                  const Result& result, const Add& add) {
  constexpr std::int64_t enough_tasks = 256;
  constexpr double least_nanoseconds = 20'000;
  const auto least_units = static_cast<std::int64_t>(least_nanoseconds / unit_nanoseconds) + 1;
  const std::int64_t length =
      std::max(divide_up(units, divide_up(enough_tasks, items)), least_units);
  const std::int64_t parts = divide_up(units, length);
  const std::int64_t size = result.item_size();
  const Scratch<double> partial(parts > 1 ? items * parts * size : 1);
  const auto add_parts = [&](std::int64_t begin, std::int64_t end) {
    const Scratch<double> own(size);
    for (std::int64_t task = begin; task < end; ++task) {
      double* sums = parts > 1 ? &partial[task * size] : own.data();
      std::fill_n(sums, size, 0);
      const std::int64_t first = task % parts * length;
      add(task / parts, first, std::min(first + length, units), sums);
      if (parts == 1) store(result, task * size, sums, size);
    }
  };
  parallel_for(items * parts, unit_nanoseconds * static_cast<double>(std::min(length, units)),
               add_parts);
  for (std::int64_t item = 0; item < items && parts > 1; ++item) {
    double* sums = &partial[item * parts * size];
    for (std::int64_t part = 1; part < parts; ++part) {
      for (std::int64_t i = 0; i < size; ++i) sums[i] += sums[part * size + i];
    }
    store(result, item * size, sums, size);
  }
}

}  // namespace tilewise::cpu
