// The few structures of XLA's foreign function interface that the handler needs, so that the build
// needs no JAX. They are as in version 0.1 of xla/ffi/api/c_api.h, which later ones only extend. A
// test compares them with the installed header.
#pragma once

#include <cstddef>
#include <cstdint>

namespace tilewise::python::xla {

inline constexpr int major_version = 0;
inline constexpr int minor_version = 1;

inline constexpr int metadata_extension = 1;
inline constexpr int invalid_argument = 3;
inline constexpr int resource_exhausted = 8;
inline constexpr int internal = 13;
inline constexpr int string_attribute = 4;

// XLA's codes for the types, in the order of DType.
inline constexpr int type_codes[] = {1, 2, 6, 3, 7, 4, 8, 5, 9, 10, 16, 11, 12};
inline constexpr int complex64 = 15;

struct Error;
struct Context;

struct Extension {
  std::size_t struct_size;
  int type;
  Extension* next;
};

struct Version {
  std::size_t struct_size = sizeof(Version);
  Extension* extension_start = nullptr;
  int major_version = xla::major_version;
  int minor_version = xla::minor_version;
};

struct Metadata {
  std::size_t struct_size;
  Version api_version;
  std::uint32_t traits;
};

struct MetadataExtension {
  Extension extension_base;
  Metadata* metadata;
};

struct Buffer {
  std::size_t struct_size;
  Extension* extension_start;
  int dtype;
  void* data;
  std::int64_t rank;
  std::int64_t* dims;
};

struct Bytes {
  const char* ptr;
  std::size_t len;
};

struct Numbers {
  int dtype;
  std::size_t size;
  void* data;
};

struct Buffers {
  std::size_t struct_size;
  Extension* extension_start;
  std::int64_t size;
  int* types;
  Buffer** args;
};

struct Attributes {
  std::size_t struct_size;
  Extension* extension_start;
  std::int64_t size;
  int* types;
  Bytes** names;
  void** attrs;
};

struct CreateError {
  std::size_t struct_size = sizeof(CreateError);
  Extension* extension_start = nullptr;
  const char* message;
  int errc;
};

struct DestroyError {
  std::size_t struct_size = sizeof(DestroyError);
  Extension* extension_start = nullptr;
  Error* error;
};

struct GetStream {
  std::size_t struct_size = sizeof(GetStream);
  Extension* extension_start = nullptr;
  Context* ctx;
  void* stream = nullptr;
};

struct GetDevice {
  std::size_t struct_size = sizeof(GetDevice);
  Extension* extension_start = nullptr;
  Context* ctx;
  std::int32_t device_ordinal = 0;
};

struct Allocate {
  std::size_t struct_size = sizeof(Allocate);
  Extension* extension_start = nullptr;
  Context* ctx;
  std::size_t size;
  std::size_t alignment;
  void* data = nullptr;
};

struct Free {
  std::size_t struct_size = sizeof(Free);
  Extension* extension_start = nullptr;
  Context* ctx;
  std::size_t size;
  void* data;
};

struct Api {
  using Unused = void (*)();

  std::size_t struct_size;
  Extension* extension_start;
  Version api_version;
  const void* internal_api;
  Error* (*create_error)(CreateError*);
  Unused read_error;
  void (*destroy_error)(DestroyError*);
  Unused register_handler;
  Error* (*get_stream)(GetStream*);
  Unused of_types_and_states[4];
  Error* (*allocate)(Allocate*);
  Error* (*free)(Free*);
  Unused of_threads_and_futures[6];
  Error* (*get_device)(GetDevice*);
};

struct CallFrame {
  std::size_t struct_size;
  Extension* extension_start;
  const Api* api;
  Context* ctx;
  int stage;
  Buffers args;
  Buffers rets;
  Attributes attrs;
};

}  // namespace tilewise::python::xla
