// The library's one parallel loop.
#pragma once

#include <cstdint>
#include <functional>

namespace tilewise {

void set_thread_count(int count);
int thread_count();

using RangeBody = std::function<void(std::int64_t begin, std::int64_t end)>;

void run_ranges(std::int64_t count, double item_nanoseconds, const RangeBody& body);

// Calls `body(begin, end)` on ranges that together cover [0, count) once. Where they are cut
// depends on the threads, so an item's result must not depend on its range.
//
// `item_nanoseconds` is a rough guess of one item's time on one core. Small work stays on the
// calling thread, as does a loop inside another's body. An exception from `body` reaches the
// caller.
template <class Body>
void parallel_for(std::int64_t count, double item_nanoseconds, const Body& body) {
  run_ranges(count, item_nanoseconds, std::cref(body));  // A reference needs no allocation.
}

}  // namespace tilewise
