// What an emulated kernel and the emulator know of each other. Kernels compile in a fraction of a
// second because this file and the shim include no standard header.
#pragma once

namespace emulator {

// The symbol `emulated_kernel` of a compiled kernel.
struct KernelEntry {
  const char* name;
  void (*call)(const void* arguments, const void* host_bytes);
  int argument_bytes;
  int host_bytes;
  int max_threads;
  int blocks_per_multiprocessor;
  const char* image_begin;  // The library's own memory, which holds its constants.
  const char* image_end;
};

// A place in a kernel's source. As a default argument it is the caller's.
struct Site {
  const char* file;
  int line;

  static constexpr Site here(const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
    return {.file = file, .line = line};
  }
};

// These act for the running thread.
int thread_index();
int block_index();
int block_count();
unsigned char* shared_memory();

// Waits for the block, and tells whether any thread's `condition` held.
bool meet_block(bool condition, Site site);

// Waits for the warp, and returns the `value` of each of its 32 lanes. That of a lane which has
// returned is `absent`. Only with `orders_memory` does this count as a barrier.
const unsigned long long* meet_warp(unsigned long long value, unsigned long long absent,
                                    bool orders_memory, Site site);

void load_async(void* shared, const void* global, int bytes);
void commit_loads();
void wait_for_loads(int pending);

void publish_to_bulk_stores();
void store_bulk(void* global, const void* shared, int bytes);
void wait_for_bulk_stores(int pending);

void read_inputs_early();
void wait_for_previous_kernel();

// Ends the launch, which fails with this message.
[[noreturn]] void fault(const char* what);

}  // namespace emulator
