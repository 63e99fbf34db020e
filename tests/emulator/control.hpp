// What the emulator's libcuda.so.1 offers tests beyond the driver's API, also through ctypes.
#pragma once

#include <cstdint>
#include <functional>

extern "C" {

// One of "launches", "modules", "uploaded" (bytes), "memory" (bytes in use), "peak" (the most in
// use since it was last read), "pinned" (bytes), "unfinished" (queued work) and "waits" (of the
// host for the GPU); -1 for any other name.
std::int64_t emulator_count(const char* name);

// Makes a stream from cuStreamCreate refuse what a capturing stream refuses. Its work stays queued.
void emulator_set_capturing(void* stream, bool is_capturing);

// Queues host code as if it were a kernel.
void emulator_queue(void* stream, const std::function<void()>& work);

// While set, launches are counted but neither run nor allocate.
void emulator_skip_kernels(bool skip);
}
