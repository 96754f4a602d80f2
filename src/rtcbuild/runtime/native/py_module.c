/* The module rtcbuild.runtime._launcher: its contents, its errors, and plain calls to the driver. */
#include "py_binding.h"

#include <string.h>

#include "driver.h"

interned_names names;
PyObject *ArgumentError, *ProgramType, *FunctionType, *MemberType;
int has_hooks;

static PyObject *errors;

PyObject *raise_status(rtcb_status status, PyObject *kernel, const char *message) {
  if (status == RTCB_HOST_FAILED) return NULL;
  const char *name = status == RTCB_BAD_ARGUMENT || status == RTCB_DECLINED ? "ArgumentError"
                     : status == RTCB_BAD_DRIVER                            ? "DriverError"
                     : status == RTCB_BAD_BUNDLE                            ? "BundleError"
                     : status == RTCB_NO_IMAGE                              ? "NoImageError"
                                                                            : "LaunchError";
  PyObject *type = PyObject_GetAttrString(errors, name);
  if (type && kernel) PyErr_Format(type, "%U(): %s", kernel, message);
  else if (type) PyErr_Format(type, "%s", message);
  Py_XDECREF(type);
  return NULL;
}

PyObject *call_helper(const char *name, PyObject *first, PyObject *second) {
  static PyObject *helpers;
  if (!helpers && !(helpers = PyImport_ImportModule("rtcbuild.runtime.arguments"))) return NULL;
  PyObject *function = PyObject_GetAttrString(helpers, name);
  PyObject *result = function ? PyObject_CallFunctionObjArgs(function, first, second, NULL) : NULL;
  Py_XDECREF(function);
  return result;
}

PyObject *take_error(void) {
  PyObject *type, *value, *traceback;
  PyErr_Fetch(&type, &value, &traceback);
  PyErr_NormalizeException(&type, &value, &traceback);
  Py_XDECREF(type);
  Py_XDECREF(traceback);
  return value;
}

PyObject *integer_tuple(const int64_t *values, int count) {
  PyObject *tuple = PyTuple_New(count);
  for (int i = 0; tuple && i < count; i++) {
    PyObject *item = PyLong_FromLongLong(values[i]);
    if (!item || PyTuple_SetItem(tuple, i, item)) Py_CLEAR(tuple);
  }
  return tuple;
}

int read_integers(PyObject *sequence, int64_t *values, int capacity) {
  const int is_tuple = PyTuple_Check(sequence);
  if (!is_tuple && !PyList_Check(sequence)) return PyErr_SetString(PyExc_TypeError, "a list of integers is needed"), -1;
  const Py_ssize_t count = is_tuple ? PyTuple_Size(sequence) : PyList_Size(sequence);
  if (count > capacity) return PyErr_Format(PyExc_ValueError, "a list has more than %d integers", capacity), -1;
  for (Py_ssize_t i = 0; i < count; i++) {
    PyObject *item = is_tuple ? PyTuple_GetItem(sequence, i) : PyList_GetItem(sequence, i);
    if (!item || ((values[i] = PyLong_AsLongLong(item)) == -1 && PyErr_Occurred())) return -1;
  }
  return (int)count;
}

void *new_object(PyTypeObject *type) { return PyType_GenericAlloc(type, 0); }

void free_object(void *object) {
  PyTypeObject *type = Py_TYPE((PyObject *)object);
  (__extension__(freefunc) PyType_GetSlot(type, Py_tp_free))(object);
  Py_DECREF(type);
}

const rtcb_device *open_device(int index) {
  static const rtcb_device *opened[RTCB_MAX_DEVICES];
  if (index >= 0 && index < RTCB_MAX_DEVICES && opened[index] && !rtcb_driver.forked) return opened[index];
  char message[RTCB_MESSAGE];
  const rtcb_device *device;
  rtcb_status status;
  Py_BEGIN_ALLOW_THREADS
  status = rtcb_open_device(index, &device, message);
  Py_END_ALLOW_THREADS
  if (status) return raise_status(status, NULL, message), NULL;
  return opened[device->index] = device;
}

static PyObject *describe_device(PyObject *self, PyObject *args) {
  int index;
  const rtcb_device *device = PyArg_ParseTuple(args, "i", &index) ? open_device(index) : NULL;
  (void)self;
  if (!device) return NULL;
  const int version = rtcb_driver_version();
  /* HIP's version is 6 0 3 00000 where CUDA's is 12 04 0. */
  const int major = version / (rtcb_driver.is_hip ? 10000000 : 1000);
  const int minor = rtcb_driver.is_hip ? version / 100000 % 100 : version % 1000 / 10;
  return Py_BuildValue("{si si sN sN s(ii) si si si}", "index", device->index, "handle", device->handle, "name",
                       PyUnicode_DecodeUTF8(device->name, (Py_ssize_t)strlen(device->name), "replace"), "capability",
                       rtcb_driver.is_hip ? PyUnicode_FromString(device->architecture)
                                          : Py_BuildValue("(ii)", device->major, device->minor),
                       "driver", major, minor, "sm_count", device->sm_count, "warp", device->warp, "max_shared",
                       device->max_shared);
}

static PyObject *count_devices(PyObject *self, PyObject *unused) {
  char message[RTCB_MESSAGE];
  rtcb_status status;
  (void)self, (void)unused;
  Py_BEGIN_ALLOW_THREADS
  status = rtcb_open_driver(message);
  Py_END_ALLOW_THREADS
  return status ? raise_status(status, NULL, message) : PyLong_FromLong(rtcb_device_count());
}

/* Every function that Python calls takes only integers and pointers, which the supported ABIs pass in registers. */
typedef int plain_function(uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t);

static PyObject *drive(PyObject *self, PyObject *args) {
  const char *name, *what;
  int index, previous, code = 0;
  PyObject *given;
  uint64_t words[6] = {0};
  int64_t results[6] = {0};
  int result_count = 0;
  char message[RTCB_MESSAGE];
  rtcb_status status;
  (void)self;
  if (!PyArg_ParseTuple(args, "iszO!", &index, &name, &what, &PyTuple_Type, &given)) return NULL;
  for (Py_ssize_t i = 0; i < PyTuple_Size(given) && i < 6; i++) {
    PyObject *item = PyTuple_GetItem(given, i);
    words[i] = item == Py_None ? (uint64_t)(uintptr_t)&results[result_count++] : PyLong_AsUnsignedLongLong(item);
    if (PyErr_Occurred()) return NULL;
  }
  const rtcb_device *device = open_device(index);
  if (!device) return NULL;
  plain_function *function = __extension__(plain_function *) rtcb_driver_function(name);
  if (!function) {
    snprintf(message, sizeof message, "this driver has no function for %s", what ? what : name);
    return raise_status(RTCB_BAD_DRIVER, NULL, message);
  }
  Py_BEGIN_ALLOW_THREADS
  if (!(status = rtcb_enter(device, &previous, message))) {
    /* Allocating or freeing must not spoil a capture that is under way on another stream. */
    const int mode = rtcb_swap_capture_mode(RTCB_CAPTURE_RELAXED);
    code = function(words[0], words[1], words[2], words[3], words[4], words[5]);
    rtcb_swap_capture_mode(mode);
    rtcb_leave(previous);
  }
  Py_END_ALLOW_THREADS
  if (!status && code && what) status = rtcb_driver_failed(RTCB_BAD_DRIVER, message, what, code);
  if (status) return raise_status(status, NULL, message);
  return what ? integer_tuple(results, result_count) : Py_BuildValue("(i)", code);
}

static PyObject *set_hooks(PyObject *self, PyObject *flag) {
  (void)self;
  has_hooks = flag == Py_True;
  Py_RETURN_NONE;
}

/* _launcher.pyi describes these. */
static PyMethodDef functions[] = {
    {"check_captures", check_captures_for_python, METH_VARARGS, NULL},
    {"check_place", check_place, METH_VARARGS, NULL},
    {"count_devices", count_devices, METH_NOARGS, NULL},
    {"describe_capsule", describe_capsule, METH_O, NULL},
    {"describe_device", describe_device, METH_VARARGS, NULL},
    {"drive", drive, METH_VARARGS, NULL},
    {"exchange_allocate", exchange_allocate, METH_VARARGS, NULL},
    {"exchange_stream", exchange_stream, METH_VARARGS, NULL},
    {"is_exchange_table", is_exchange_table, METH_O, NULL},
    {"make_capsule", make_capsule, METH_VARARGS, NULL},
    {"set_hooks", set_hooks, METH_O, NULL},
    {"unload_orphans", unload_orphans, METH_NOARGS, NULL},
    {NULL, NULL, 0, NULL},
};

static PyObject *add_type(PyObject *module, PyType_Spec *spec) {
  PyObject *type = PyType_FromSpec(spec);
  return type && !PyModule_AddObjectRef(module, strrchr(spec->name, '.') + 1, type) ? type : NULL;
}

PyMODINIT_FUNC PyInit__launcher(void);
PyMODINIT_FUNC PyInit__launcher(void) {
  static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "rtcbuild.runtime._launcher", .m_size = -1,
                                   .m_methods = functions};
#define INTERN(name) if (!(names.name = PyUnicode_InternFromString(#name))) return NULL;
  NAMES(INTERN)
  if (!(errors = PyImport_ImportModule("rtcbuild.runtime.errors"))) return NULL;
  if (!(ArgumentError = PyObject_GetAttrString(errors, "ArgumentError"))) return NULL;
  PyObject *module = PyModule_Create(&definition);
  if (module && (ProgramType = add_type(module, &program_spec)) && (FunctionType = add_type(module, &function_spec)) &&
      (MemberType = add_type(module, &member_spec)) && add_type(module, &module_spec) &&
      add_type(module, &group_spec) && add_type(module, &launcher_spec)) {
    return module;
  }
  Py_XDECREF(module);
  return NULL;
}
