// The environment variables that describe the emulated machine. README.md lists them.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <string>

namespace emulator {

// The number in TILEWISE_EMULATOR_<name>, which may start with "sm_".
inline std::int64_t setting(const std::string& name, std::int64_t otherwise) {
  const char* text = std::getenv(("TILEWISE_EMULATOR_" + name).c_str());
  if (text == nullptr || *text == '\0') return otherwise;
  const std::string value = text;
  return std::stoll(value.starts_with("sm_") ? value.substr(3) : value);
}

}  // namespace emulator
