// Holds xla.h to jaxlib's own header, and lets XLA's CPU run the handler, by giving it what only a GPU has.
#include <stdlib.h>

#include "xla.h"
#include "xla/ffi/api/c_api.h"

#define SAME(ours, field, theirs, their_field)                                           \
  _Static_assert(offsetof(ours, field) == offsetof(theirs, their_field), #ours "." #field); \
  _Static_assert(sizeof(((ours*)0)->field) == sizeof(((theirs*)0)->their_field), #ours "." #field)
#define FIELD(ours, theirs, field) SAME(ours, field, theirs, field)
#define WHOLE(ours, theirs) _Static_assert(sizeof(ours) == sizeof(theirs), #ours)
#define TWO(ours, theirs, a, b) WHOLE(ours, theirs); FIELD(ours, theirs, a); FIELD(ours, theirs, b)
#define EQUAL(ours, theirs) _Static_assert((int)ours == (int)theirs, #ours)

TWO(xla_extension, XLA_FFI_Extension_Base, type, next);
TWO(xla_version, XLA_FFI_Api_Version, major_version, minor_version);
FIELD(xla_metadata, XLA_FFI_Metadata, api_version);
FIELD(xla_metadata, XLA_FFI_Metadata, traits);
TWO(xla_metadata_extension, XLA_FFI_Metadata_Extension, extension_base, metadata);
TWO(xla_buffer, XLA_FFI_Buffer, dtype, data);
TWO(xla_buffer, XLA_FFI_Buffer, rank, dims);
TWO(xla_buffers, XLA_FFI_Args, size, args);
TWO(xla_buffers, XLA_FFI_Rets, size, types);
SAME(xla_buffers, args, XLA_FFI_Rets, rets);
TWO(xla_text, XLA_FFI_ByteSpan, ptr, len);
TWO(xla_scalar, XLA_FFI_Scalar, dtype, value);
TWO(xla_attributes, XLA_FFI_Attrs, size, types);
TWO(xla_attributes, XLA_FFI_Attrs, names, attrs);
TWO(xla_new_error, XLA_FFI_Error_Create_Args, message, errc);
TWO(xla_error_message, XLA_FFI_Error_GetMessage_Args, error, message);
TWO(xla_old_error, XLA_FFI_Error_Destroy_Args, struct_size, error);
TWO(xla_stream, XLA_FFI_Stream_Get_Args, ctx, stream);
TWO(xla_new_memory, XLA_FFI_DeviceMemory_Allocate_Args, ctx, size);
TWO(xla_new_memory, XLA_FFI_DeviceMemory_Allocate_Args, alignment, data);
TWO(xla_old_memory, XLA_FFI_DeviceMemory_Free_Args, ctx, size);
FIELD(xla_old_memory, XLA_FFI_DeviceMemory_Free_Args, data);
TWO(xla_device, XLA_FFI_DeviceOrdinal_Get_Args, ctx, device_ordinal);
SAME(xla_api, create_error, XLA_FFI_Api, XLA_FFI_Error_Create);
SAME(xla_api, get_message, XLA_FFI_Api, XLA_FFI_Error_GetMessage);
SAME(xla_api, destroy_error, XLA_FFI_Api, XLA_FFI_Error_Destroy);
SAME(xla_api, get_stream, XLA_FFI_Api, XLA_FFI_Stream_Get);
SAME(xla_api, allocate, XLA_FFI_Api, XLA_FFI_DeviceMemory_Allocate);
SAME(xla_api, release, XLA_FFI_Api, XLA_FFI_DeviceMemory_Free);
SAME(xla_api, get_device, XLA_FFI_Api, XLA_FFI_DeviceOrdinal_Get);
FIELD(xla_frame, XLA_FFI_CallFrame, extension_start);
FIELD(xla_frame, XLA_FFI_CallFrame, api);
FIELD(xla_frame, XLA_FFI_CallFrame, ctx);
FIELD(xla_frame, XLA_FFI_CallFrame, args);
FIELD(xla_frame, XLA_FFI_CallFrame, rets);
FIELD(xla_frame, XLA_FFI_CallFrame, attrs);

EQUAL(XLA_MAJOR, XLA_FFI_API_MAJOR);
EQUAL(XLA_METADATA_EXTENSION, XLA_FFI_Extension_Metadata);
EQUAL(XLA_MAY_BE_CAPTURED, XLA_FFI_HANDLER_TRAITS_COMMAND_BUFFER_COMPATIBLE);
EQUAL(XLA_SCALAR, XLA_FFI_AttrType_SCALAR);
EQUAL(XLA_STRING, XLA_FFI_AttrType_STRING);
EQUAL(XLA_INVALID_ARGUMENT, XLA_FFI_Error_Code_INVALID_ARGUMENT);
EQUAL(XLA_FAILED_PRECONDITION, XLA_FFI_Error_Code_FAILED_PRECONDITION);
EQUAL(XLA_INTERNAL, XLA_FFI_Error_Code_INTERNAL);
#define DTYPE(name, code, own) EQUAL(XLA_##name, XLA_FFI_DataType_##name);
XLA_DTYPES(DTYPE)

// The tests set and read these.
XLA_FFI_Handler* handler;
void* stream;
long allocations, releases;

static XLA_FFI_Error* get_stream(XLA_FFI_Stream_Get_Args* args) {
  args->stream = stream;
  return NULL;
}

static XLA_FFI_Error* allocate(XLA_FFI_DeviceMemory_Allocate_Args* args) {
  args->data = malloc(args->size);
  allocations++;
  return NULL;
}

static XLA_FFI_Error* release(XLA_FFI_DeviceMemory_Free_Args* args) {
  free(args->data);
  releases++;
  return NULL;
}

XLA_FFI_Error* handle_as_gpu(XLA_FFI_CallFrame* frame) {
  if (frame->extension_start) return handler(frame);
  XLA_FFI_Api api = *frame->api;
  XLA_FFI_CallFrame changed = *frame;
  api.XLA_FFI_Stream_Get = get_stream;
  api.XLA_FFI_DeviceMemory_Allocate = allocate;
  api.XLA_FFI_DeviceMemory_Free = release;
  changed.api = &api;
  return handler(&changed);
}
