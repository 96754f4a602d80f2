/* What the files of the Python binding share. Unless a comment says otherwise, a function that returns an int gives
 * -1 with an exception set, and one that returns a pointer gives NULL. The core's files know nothing of these. */
#ifndef RTCB_PY_BINDING_H
#define RTCB_PY_BINDING_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "rtcb.h"

/* The headers of Python 3.12 take no reference in these, since its constants are immortal. Those of 3.10 and 3.11 are
 * not, and one build serves all. */
#undef Py_RETURN_NONE
#undef Py_RETURN_TRUE
#undef Py_RETURN_FALSE
#undef Py_RETURN_NOTIMPLEMENTED
#define Py_RETURN_NONE return Py_NewRef(Py_None)
#define Py_RETURN_TRUE return Py_NewRef(Py_True)
#define Py_RETURN_FALSE return Py_NewRef(Py_False)
#define Py_RETURN_NOTIMPLEMENTED return Py_NewRef(Py_NotImplemented)

/* The headers of Python 3.13 ignore PY_SSIZE_T_CLEAN, and call functions that refuse every format with `#` up to 3.12.
 * The ones that take it are in the stable ABI for good. */
#if PY_VERSION_HEX >= 0x030D0000
PyAPI_FUNC(int) _PyArg_ParseTuple_SizeT(PyObject *, const char *, ...);
PyAPI_FUNC(PyObject *) _Py_BuildValue_SizeT(const char *, ...);
PyAPI_FUNC(PyObject *) _PyObject_CallFunction_SizeT(PyObject *, const char *, ...);
PyAPI_FUNC(PyObject *) _PyObject_CallMethod_SizeT(PyObject *, const char *, const char *, ...);
#define PyArg_ParseTuple _PyArg_ParseTuple_SizeT
#define Py_BuildValue _Py_BuildValue_SizeT
#define PyObject_CallFunction _PyObject_CallFunction_SizeT
#define PyObject_CallMethod _PyObject_CallMethod_SizeT
#endif

/* py_module.c */

#define NAMES(N)                                                                                                      \
  N(allocate) N(block) N(current_stream) N(data) N(describe) N(device_id) N(dtype) N(dtype_code) N(empty_like)        \
  N(grid) N(group) N(is_grad_enabled) N(key) N(load) N(name_of) N(ptr) N(read)                                        \
  N(check) N(has_tangent) N(is_watched) N(mark_written) N(_current_level)                                             \
  N(shape) N(shared) N(stream) N(strides) N(_c_contiguous) N(_after) N(_before) N(_indirectly) N(_planned) N(_refusal)
typedef struct {
#define FIELD(name) PyObject *name;
  NAMES(FIELD)
#undef FIELD
} interned_names;
extern interned_names names;

extern PyObject *ArgumentError, *ProgramType, *FunctionType, *MemberType;
extern int has_hooks;

/* Raises the error for a status of the core, as "kernel(): message" unless `kernel` is NULL. Returns NULL. */
PyObject *raise_status(rtcb_status status, PyObject *kernel, const char *message);
/* Calls a function of rtcbuild.runtime.arguments. `second` may be NULL. */
PyObject *call_helper(const char *name, PyObject *first, PyObject *second);
/* Returns the exception that is set, and clears it. */
PyObject *take_error(void);
PyObject *integer_tuple(const int64_t *values, int count);
/* Reads up to `capacity` integers from a tuple or a list, and returns how many. */
int read_integers(PyObject *sequence, int64_t *values, int capacity);
void *new_object(PyTypeObject *type);
void free_object(void *object);
const rtcb_device *open_device(int index);
#define SLOT_FUNCTION(function) (__extension__(void *)(function))
#define METHOD(function) ((PyCFunction)(void (*)(void))(function))

/* py_code.c */

typedef struct {
  PyObject_HEAD
  rtcb_program program;
  int slot_count, is_select;
  PyObject *texts;
} Program;

typedef struct {
  PyObject_HEAD
  rtcb_function function;
  PyObject *module;
} Function;

extern PyType_Spec program_spec, module_spec, function_spec;
PyObject *unload_orphans(PyObject *self, PyObject *unused);
/* Unloads them if many have gathered, unless waiting for the GPU would ruin a capture of this call's stream. */
void limit_orphans(const rtcb_call *call);

/* py_members.c */

typedef enum { SLOT_INPUT, SLOT_WRITTEN, SLOT_OUTPUT, SLOT_NUMBER, SLOT_STRUCT, SLOT_AXIS, SLOT_HIDDEN } slot_kind;

typedef struct {
  PyObject_HEAD
  rtcb_group group;
  PyObject *choices; /* Reads and loads the variants. */
  PyObject *kept;    /* What the variants point into. */
  int slot_count;
} Group;

/* One kernel that a call can run. A `one_of` has several. */
typedef struct {
  PyObject_HEAD
  PyObject *chooser, *slot_names, *labels, *groups;
  Program *select; /* NULL once the bundle is closed. */
  int slot_count, positional, key_count, output_count;
  PyObject *name_of[RTCB_MAX_SLOTS]; /* Borrowed from slot_names. */
  uint8_t kinds[RTCB_MAX_SLOTS], outputs[RTCB_MAX_SLOTS];
  Group *last;
  int64_t last_keys[1 + RTCB_MAX_KEYS]; /* The device, and then the keys. */
} Member;

extern PyType_Spec group_spec, member_spec;
/* Returns a new reference to the group for the call's device and keys. */
Group *find_group(Member *member, const rtcb_call *call);

/* py_arrays.c */

typedef enum { NOT_AN_ARRAY, INDIRECT, DESCRIBED, CUPY, EXCHANGE, TORCH } reading;

/* How one type of array is read. These are never freed. */
typedef struct {
  reading how;
  PyObject *object; /* From rtcbuild.runtime.libraries; the same for all types of one library. */
  const struct exchange_table *table;
  int is_torch;     /* Even where it has no table, and so is DESCRIBED. */
  int has_shortcut; /* py_torch.c can read it. */
} array_library;

const array_library *library_of(PyObject *array);
/* Fills a slot, and sets *device. The message of an ArgumentError is what follows the argument's name. */
typedef enum { TO_READ, TO_WRITE, JUST_MADE } purpose;
int read_array(rtcb_call *call, int slot, PyObject *array, const array_library *library, purpose why, int *device);
int current_stream(const array_library *library, int device, void **stream);

/* py_dlpack.c, with the parts of dlpack.h that are needed. */

typedef struct {
  void *data;
  int32_t device_type, device, rank;
  uint8_t code, bits;
  uint16_t lanes;
  int64_t *shape, *strides;
  uint64_t byte_offset;
} dl_tensor;

typedef struct dl_versioned {
  uint32_t version[2];
  void *context;
  void (*deleter)(struct dl_versioned *);
  uint64_t flags;
  dl_tensor tensor;
} dl_versioned;
enum { DL_READ_ONLY = 1 };

typedef struct exchange_table {
  uint32_t version[2];
  const struct exchange_table *previous;
  int (*allocate)(dl_tensor *like, dl_versioned **out, void *context, void (*fail)(void *, const char *, const char *));
  int (*export_array)(void *array, dl_versioned **out);
  int (*wrap)(dl_versioned *tensor, void **array);
  int (*describe)(void *array, dl_tensor *out);
  int (*current_stream)(int device_type, int32_t device, void **stream);
} exchange_table;

/* Returns NULL, with no exception, if the capsule has no table that this code understands. */
const exchange_table *exchange_table_in(PyObject *capsule);
/* Returns the tensor's dtype, after checking that it is on a GPU. */
int dl_dtype(const dl_tensor *tensor);
int dl_device_type(void);
PyObject *check_place(PyObject *self, PyObject *args);
PyObject *describe_capsule(PyObject *self, PyObject *capsule);
PyObject *make_capsule(PyObject *self, PyObject *args);
PyObject *is_exchange_table(PyObject *self, PyObject *capsule);
PyObject *exchange_stream(PyObject *self, PyObject *args);
PyObject *exchange_allocate(PyObject *self, PyObject *args);

/* py_arguments.c */

/* The arguments of a call, as vectorcall gives them. */
typedef struct {
  PyObject *const *values;
  Py_ssize_t count;
  PyObject *keywords;
} arguments;

typedef struct {
  rtcb_call core;
  PyObject *objects[RTCB_MAX_SLOTS]; /* What the caller gave for each slot, or NULL. */
  PyObject *owned[RTCB_MAX_SLOTS + 8]; /* What was made for this call: at most one for each slot, and a few more. */
  const array_library *library;      /* Of the first array. */
  int owned_count, first_array, device, has_stream;
  const array_library *torch; /* If there is any tensor. */
  int tensor_count, written_count;
  uint8_t tensors[RTCB_MAX_SLOTS], written[RTCB_MAX_SLOTS]; /* The slots of torch's tensors, and of those written. */
  int has_records; /* A struct was given as something that may have fields. */
} bound_call;

enum { NEEDS_PYTHON = 1 };
/* Fills the slots, the device and the stream. Returns NEEDS_PYTHON if the arrays must be prepared there first. */
int bind_arguments(bound_call *call, const Member *member, PyObject *pins, const arguments *given);
/* Makes the call own `object`, which may be NULL, and returns it. */
static inline PyObject *own(bound_call *call, PyObject *object) {
  return object ? call->owned[call->owned_count++] = object : NULL;
}

/* py_torch.c */

void study_torch(array_library *library, PyObject *tensor);
/* Fills all but the dtype and the kind of device, and returns the dtype; or -1, with no exception, to use the table. */
int describe_torch(PyObject *tensor, dl_tensor *found);
/* Lets describe_torch take tensors like this one, which has passed check_torch. */
void learn_torch(PyObject *tensor, const dl_tensor *truth, int dtype);
/* `is_trusted` says that describe_torch took it. */
int check_torch(const rtcb_value *value, PyObject *tensor, const array_library *library, int is_trusted);
/* For a call with tensors. Returns NEEDS_PYTHON if a tracer or its like must see the call, or one has a tangent. */
int check_torch_thread(const bound_call *call);
/* After a launch, raises the version of each tensor that the caller gave to be written. */
int mark_written(const bound_call *call);

/* py_captures.c */

/* For a stream that the caller did not name. `own_library`, which may be NULL, is the one whose current stream it is. */
int check_captures(PyObject *own_library, int device, void *stream);
PyObject *check_captures_for_python(PyObject *self, PyObject *args);

/* py_launcher.c */

extern PyType_Spec launcher_spec;

#endif
