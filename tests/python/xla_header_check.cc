// Compiles only if the binding's declarations agree with XLA's own header, which JAX installs.
#include "xla/ffi/api/c_api.h"
#include "xla_api.hpp"

using namespace tilewise::python::xla;

#define SAME_AS(ours, field, theirs, their_field)                         \
  static_assert(offsetof(ours, field) == offsetof(theirs, their_field) && \
                sizeof(ours::field) == sizeof(theirs::their_field))
#define SAME(ours, theirs, field) SAME_AS(ours, field, XLA_FFI_##theirs, field)
#define SAME_CALL(field, theirs) SAME_AS(Api, field, XLA_FFI_Api, XLA_FFI_##theirs)

static_assert(major_version == XLA_FFI_API_MAJOR && minor_version <= XLA_FFI_API_MINOR);
static_assert(metadata_extension == XLA_FFI_Extension_Metadata);
static_assert(invalid_argument == XLA_FFI_Error_Code_INVALID_ARGUMENT);
static_assert(resource_exhausted == XLA_FFI_Error_Code_RESOURCE_EXHAUSTED);
static_assert(internal == XLA_FFI_Error_Code_INTERNAL);
static_assert(string_attribute == XLA_FFI_AttrType_STRING);
static_assert(complex64 == XLA_FFI_DataType_C64);

constexpr int their_codes[] = {XLA_FFI_DataType_PRED, XLA_FFI_DataType_S8,   XLA_FFI_DataType_U8,
                               XLA_FFI_DataType_S16,  XLA_FFI_DataType_U16,  XLA_FFI_DataType_S32,
                               XLA_FFI_DataType_U32,  XLA_FFI_DataType_S64,  XLA_FFI_DataType_U64,
                               XLA_FFI_DataType_F16,  XLA_FFI_DataType_BF16, XLA_FFI_DataType_F32,
                               XLA_FFI_DataType_F64};
constexpr bool agree_from(int i) {
  return i == 13 || (type_codes[i] == their_codes[i] && agree_from(i + 1));
}
static_assert(agree_from(0));

using TheirExtension = decltype(XLA_FFI_Metadata_Extension::extension_base);
SAME_AS(Extension, type, TheirExtension, type);
SAME(Version, Api_Version, major_version);
SAME(Version, Api_Version, minor_version);
SAME(Metadata, Metadata, api_version);
SAME(Metadata, Metadata, traits);
SAME(MetadataExtension, Metadata_Extension, metadata);
SAME(Buffer, Buffer, dtype);
SAME(Buffer, Buffer, data);
SAME(Buffer, Buffer, rank);
SAME(Buffer, Buffer, dims);
SAME(Bytes, ByteSpan, len);
SAME(Numbers, Array, size);
SAME(Numbers, Array, data);
SAME(Buffers, Args, size);
SAME(Buffers, Args, args);
SAME_AS(Buffers, args, XLA_FFI_Rets, rets);
SAME(Attributes, Attrs, size);
SAME(Attributes, Attrs, types);
SAME(Attributes, Attrs, names);
SAME(Attributes, Attrs, attrs);
SAME(CreateError, Error_Create_Args, message);
SAME(CreateError, Error_Create_Args, errc);
SAME(DestroyError, Error_Destroy_Args, error);
SAME(GetStream, Stream_Get_Args, stream);
SAME(GetDevice, DeviceOrdinal_Get_Args, device_ordinal);
SAME(Allocate, DeviceMemory_Allocate_Args, size);
SAME(Allocate, DeviceMemory_Allocate_Args, alignment);
SAME(Allocate, DeviceMemory_Allocate_Args, data);
SAME(Free, DeviceMemory_Free_Args, size);
SAME(Free, DeviceMemory_Free_Args, data);
SAME_CALL(create_error, Error_Create);
SAME_CALL(destroy_error, Error_Destroy);
SAME_CALL(get_stream, Stream_Get);
SAME_CALL(allocate, DeviceMemory_Allocate);
SAME_CALL(free, DeviceMemory_Free);
SAME_CALL(get_device, DeviceOrdinal_Get);
SAME(CallFrame, CallFrame, api);
SAME(CallFrame, CallFrame, ctx);
SAME(CallFrame, CallFrame, args);
SAME(CallFrame, CallFrame, rets);
SAME(CallFrame, CallFrame, attrs);
