#include <windows.h>
// It needs the types of windows.h.
#include <psapi.h>

#include <cstdlib>

#include "core/system/libraries.hpp"
#include "core/system/system.hpp"

namespace tilewise::os {
namespace {

HMODULE module_with(const void* address, DWORD flags) {
  HMODULE module = nullptr;
  GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | flags, static_cast<LPCWSTR>(address),
                     &module);
  return module;
}

// MATLAB may unload a MEX file while our threads still wait in it. On Linux, the linker prevents
// it.
[[maybe_unused]] const HMODULE pinned = module_with(&pinned, GET_MODULE_HANDLE_EX_FLAG_PIN);

Path path_of(HMODULE module) {
  std::wstring path(UNICODE_STRING_MAX_CHARS, L'\0');
  return path.substr(0, GetModuleFileNameW(module, path.data(), UNICODE_STRING_MAX_CHARS));
}

}  // namespace

double memory_bytes() {
  MEMORYSTATUSEX machine{};
  machine.dwLength = sizeof(machine);
  GlobalMemoryStatusEx(&machine);
  return static_cast<double>(machine.ullTotalPageFile);
}

std::byte* map_pages(std::size_t bytes) {
  return static_cast<std::byte*>(
      VirtualAlloc(nullptr, bytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE));
}

void release_pages(std::byte* start, std::size_t /*bytes*/) { VirtualFree(start, 0, MEM_RELEASE); }

// The addresses stay reserved, since Windows takes them back only as a whole.
bool drop_pages(std::byte* start, std::size_t bytes) {
  return VirtualFree(start, bytes, MEM_DECOMMIT) != 0;
}

bool restore_pages(std::byte* start, std::size_t bytes) {
  return VirtualAlloc(start, bytes, MEM_COMMIT, PAGE_READWRITE) != nullptr;
}

// Large pages need a privilege that few accounts have.
void ask_for_huge_pages(std::byte* /*start*/, std::size_t /*bytes*/) {}

bool in_forked_children(void (* /*note*/)()) { return false; }

// Never from the current folder, where a file among the user's data could pose as the library.
void* open_library(const Path& path) {
  constexpr DWORD usual = LOAD_LIBRARY_SEARCH_DEFAULT_DIRS;
  if (!path.has_parent_path()) return LoadLibraryExW(path.c_str(), nullptr, usual);
  return LoadLibraryExW(std::filesystem::absolute(path).make_preferred().c_str(), nullptr,
                        usual | LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR);
}

// Windows' own words would be in the user's code page, and messages are UTF-8.
std::string why_not_opened(const Path& path) {
  const DWORD error = GetLastError();
  return path.filename().string() + ": Windows error " + std::to_string(error);
}

void* find_symbol(void* library, const char* name) {
  return reinterpret_cast<void*>(GetProcAddress(static_cast<HMODULE>(library), name));
}

std::vector<Path> loaded_libraries() {
  std::vector<HMODULE> modules;
  DWORD room = 0;
  DWORD needed = 0;
  do {
    room = needed;
    modules.resize(room / sizeof(HMODULE));
    EnumProcessModules(GetCurrentProcess(), modules.data(), room, &needed);
  } while (needed > room);
  modules.resize(needed / sizeof(HMODULE));
  std::vector<Path> paths;
  for (const HMODULE module : modules) paths.push_back(path_of(module));
  return paths;
}

Path library_with(const void* symbol) {
  return path_of(module_with(symbol, GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT));
}

Path path_in_variable(const char* name) {
  const wchar_t* value = _wgetenv(Path(name).c_str());
  return value == nullptr ? L"" : value;
}

}  // namespace tilewise::os
