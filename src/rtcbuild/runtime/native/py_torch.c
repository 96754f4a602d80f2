/* What reading a torch tensor needs beyond the exchange table: three checks that it leaves out, and a quicker way in. */
#include "py_binding.h"

#include <dlfcn.h>

/* The exchange table copies the tensor's handle, which takes the GIL twice, and for three tensors that is a tenth of a
 * launch. The getters of torch's stable C interface only read. They are a shortcut and no more: a kind of tensor takes
 * it only after they have once agreed with the table about one. */
static struct {
  int (*layout)(const void *, int32_t *), (*dtype)(const void *, int32_t *);
  int (*device_type)(const void *, int32_t *), (*device_index)(const void *, int32_t *);
  int (*dim)(const void *, int64_t *), (*sizes)(const void *, int64_t **), (*strides)(const void *, int64_t **);
  int (*data_ptr)(const void *, void **);
  _Bool (*requires_grad)(const void *); /* c10::TensorImpl's own, where torch exports it: the interface has none. */
} getters;

typedef struct { int32_t layout, device_type, dtype; } torch_kind;

/* By torch's code for a dtype. */
static struct { int trusted, dtype; torch_kind kind; } learned[64];

static int find_getters(void) {
  void *library = dlopen("libtorch_cpu.so", RTLD_NOW | RTLD_NOLOAD);
  if (library) *(void **)&getters.requires_grad = dlsym(library, "_ZNK3c1010TensorImpl13requires_gradEv");
#define FIND(name) (*(void **)&getters.name = dlsym(library, "aoti_torch_get_" #name))
  return library && FIND(layout) && FIND(dtype) && FIND(device_type) && FIND(device_index) && FIND(dim) &&
         FIND(sizes) && FIND(strides) && FIND(data_ptr);
}

/* The getters take the address of a C++ tensor, which torch keeps first in the Python object. */
static const void *handle_of(PyObject *tensor) { return tensor + 1; }

void study_torch(array_library *library, PyObject *tensor) {
  /* A subclass can have no memory of its own, and the getters would then write to standard error. */
  PyObject *plain = PyObject_CallMethod(library->object, "is_plain", "O", Py_TYPE(tensor));
  PyObject *address = plain == Py_True ? PyObject_GetAttrString(tensor, "_cdata") : NULL;
  library->has_shortcut = address && PyLong_AsVoidPtr(address) == *(void *const *)handle_of(tensor) && find_getters();
  Py_XDECREF(plain);
  Py_XDECREF(address);
  PyErr_Clear();
}

static int get_kind(const void *handle, torch_kind *kind) {
  return !getters.layout(handle, &kind->layout) && !getters.device_type(handle, &kind->device_type) &&
         !getters.dtype(handle, &kind->dtype) && (size_t)kind->dtype < sizeof learned / sizeof *learned;
}

static int get_rest(const void *handle, dl_tensor *found) {
  int64_t rank;
  if (getters.data_ptr(handle, &found->data) || getters.device_index(handle, &found->device) ||
      getters.dim(handle, &rank) || getters.sizes(handle, &found->shape) || getters.strides(handle, &found->strides)) {
    return 0;
  }
  found->rank = (int32_t)rank;
  found->byte_offset = 0;
  return 1;
}

int describe_torch(PyObject *tensor, dl_tensor *found) {
  torch_kind kind;
  if (!get_kind(handle_of(tensor), &kind) || !learned[kind.dtype].trusted) return -1;
  const torch_kind *known = &learned[kind.dtype].kind;
  if (kind.layout != known->layout || kind.device_type != known->device_type) return -1;
  return get_rest(handle_of(tensor), found) ? learned[kind.dtype].dtype : -1;
}

void learn_torch(PyObject *tensor, const dl_tensor *truth, int dtype) {
  torch_kind kind;
  dl_tensor found;
  if (!truth->data || !truth->rank || !get_kind(handle_of(tensor), &kind) || !get_rest(handle_of(tensor), &found)) return;
  if ((uintptr_t)found.data != (uintptr_t)truth->data + truth->byte_offset || found.device != truth->device ||
      found.rank != truth->rank || found.shape[0] != truth->shape[0]) {
    return;
  }
  learned[kind.dtype].trusted = 1, learned[kind.dtype].dtype = dtype, learned[kind.dtype].kind = kind;
}

/* Consumes `answer`. */
static int is_true(PyObject *answer) {
  Py_XDECREF(answer); /* True and False are never freed. */
  return answer ? answer == Py_True : -1;
}

/* Python makes every check, and words the refusal. */
static int check_fully(PyObject *tensor, const array_library *library) {
  PyObject *described = PyObject_CallMethodObjArgs(library->object, names.describe, tensor, NULL);
  Py_XDECREF(described);
  return described ? 0 : -1;
}

/* The exchange table hides three things that change what a tensor means. Each is asked only where it can be so. */
int check_torch(const rtcb_value *value, PyObject *tensor, const array_library *library) {
  /* A view of a tensor without memory has its offset for an address. Real ones are seldom so low. */
  if (value->address < UINT64_C(1) << 33 && value->count) return check_fully(tensor, library);
  if (value->dtype < RTCB_FLOAT16) return 0;
  const int is_complex = value->dtype == RTCB_COMPLEX64 || value->dtype == RTCB_COMPLEX128;
  int found = library->has_shortcut && getters.requires_grad ? getters.requires_grad(*(void *const *)handle_of(tensor))
                                                             : is_true(PyObject_GetAttr(tensor, names.requires_grad));
  if (found > 0) found = is_true(PyObject_CallMethodObjArgs(library->object, names.is_grad_enabled, NULL));
  if (!found && is_complex) found = is_true(PyObject_CallMethodObjArgs(tensor, names.is_conj, NULL));
  if (!found && (is_complex || value->count == 1 || !(value->flags & RTCB_DENSE))) {
    found = is_true(PyObject_CallMethodObjArgs(tensor, names.is_neg, NULL));
  }
  return found <= 0 ? found : check_fully(tensor, library);
}
