// What the emulator's libcuda.so.1 offers tests beyond the driver's API, also through ctypes.
#pragma once

#include <cstdint>

extern "C" {

// One of "launches", "modules", "uploaded" (bytes), "memory" (bytes in use), "peak" (the most in
// use since it was last read), "pinned" (bytes), "unfinished" (queued work) and "waits" (of the
// host for the GPU); -1 for any other name.
std::int64_t emulator_count(const char* name);

// Makes a stream from cuStreamCreate refuse what a capturing stream refuses. Its work stays queued.
void emulator_set_capturing(void* stream, bool is_capturing);

// While set, launches are counted but neither run nor allocate.
void emulator_skip_kernels(bool skip);
}
