#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>

#include <cstdlib>

#include "core/system/libraries.hpp"
#include "core/system/system.hpp"

namespace tilewise::os {
namespace {

// `hint` may be null. The kernel takes it if that range is free.
std::byte* map_near(std::byte* hint, std::size_t bytes) {
  void* start = mmap(hint, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return start == MAP_FAILED ? nullptr : static_cast<std::byte*>(start);
}

}  // namespace

double memory_bytes() {
  struct sysinfo machine{};
  sysinfo(&machine);
  return static_cast<double>(machine.totalram + machine.totalswap) * machine.mem_unit;
}

std::byte* map_pages(std::size_t bytes) { return map_near(nullptr, bytes); }

void release_pages(std::byte* start, std::size_t bytes) { munmap(start, bytes); }

// The addresses go too, since they count against a limit on virtual memory.
bool drop_pages(std::byte* start, std::size_t bytes) { return munmap(start, bytes) == 0; }

bool restore_pages(std::byte* start, std::size_t bytes) {
  std::byte* const given = map_near(start, bytes);
  if (given != start && given != nullptr) munmap(given, bytes);
  return given == start;
}

void ask_for_huge_pages(std::byte* start, std::size_t bytes) {
  madvise(start, bytes, MADV_HUGEPAGE);
}

bool in_forked_children(void (*note)()) { return pthread_atfork(nullptr, nullptr, note) == 0; }

void* open_library(const Path& path) { return dlopen(path.c_str(), RTLD_NOW); }

std::string why_not_opened(const Path& /*path*/) { return dlerror(); }

void* find_symbol(void* library, const char* name) { return dlsym(library, name); }

std::vector<Path> loaded_libraries() {
  std::vector<Path> paths;
  const auto note = [](dl_phdr_info* library, std::size_t /*size*/, void* found) {
    static_cast<std::vector<Path>*>(found)->emplace_back(library->dlpi_name);
    return 0;
  };
  dl_iterate_phdr(note, &paths);
  return paths;
}

Path library_with(const void* symbol) {
  Dl_info info{};
  dladdr(symbol, &info);
  return info.dli_fname;
}

Path path_in_variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

}  // namespace tilewise::os
