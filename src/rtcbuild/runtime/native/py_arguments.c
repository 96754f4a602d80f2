/* Puts a Python call's arguments into slots. An ArgumentError from here does not yet name the kernel. */
#include "py_binding.h"

#include <math.h>

/* Puts the argument's name in front of the error that is set. A library's own complaint becomes an ArgumentError too. */
static int blame(PyObject *name) {
  if (!PyErr_ExceptionMatches(PyExc_Exception) || PyErr_ExceptionMatches(PyExc_MemoryError)) return -1;
  PyObject *error = take_error();
  PyObject *worded = call_helper("blamed", name, error);
  if (worded) PyErr_SetObject((PyObject *)Py_TYPE(worded), worded);
  Py_XDECREF(worded);
  Py_DECREF(error);
  return -1;
}

static int read_integer(rtcb_value *value, PyObject *object) {
  int overflow;
  value->kind = RTCB_INTEGER;
  value->integer = PyLong_AsLongLongAndOverflow(object, &overflow);
  if (!overflow) return 0;
  value->kind = RTCB_UNSIGNED;
  value->integer = (int64_t)PyLong_AsUnsignedLongLong(object);
  if (!PyErr_Occurred()) return 0;
  PyErr_Clear();
  value->kind = RTCB_HUGE;
  value->real = PyLong_AsDouble(object);
  if (PyErr_Occurred()) PyErr_Clear(), value->real = overflow > 0 ? HUGE_VAL : -HUGE_VAL;
  return 0;
}

static int read_number(bound_call *call, rtcb_value *value, PyObject *object) {
  if (!PyFloat_CheckExact(object) && !PyLong_Check(object) && !PyComplex_CheckExact(object) &&
      !(object = own(call, call_helper("as_number", object, NULL)))) {
    return -1;
  }
  if (PyLong_Check(object)) return read_integer(value, object);
  value->kind = PyFloat_CheckExact(object) ? RTCB_REAL : RTCB_COMPLEX;
  value->real = value->kind == RTCB_REAL ? PyFloat_AsDouble(object) : PyComplex_RealAsDouble(object);
  if (value->kind == RTCB_COMPLEX) value->imaginary = PyComplex_ImagAsDouble(object);
  return 0;
}

static int read_struct(bound_call *call, rtcb_value *value, PyObject *object) {
  call->has_records |= !PyBytes_CheckExact(object);
  if (!PyBytes_CheckExact(object) && !(object = own(call, call_helper("as_bytes", object, NULL)))) return -1;
  value->kind = RTCB_BYTES;
  value->address = (uint64_t)(uintptr_t)PyBytes_AsString(object);
  value->count = PyBytes_Size(object);
  return value->address ? 0 : -1;
}

static int read_axis(bound_call *call, const Member *member, int slot, PyObject *label) {
  PyObject *keys = PyTuple_GetItem(member->labels, slot), *key = NULL;
  if (keys == Py_None) key = PyLong_CheckExact(label) ? label : NULL;
  else if (!(key = PyDict_GetItemWithError(keys, label))) PyErr_Clear(); /* It may have no hash. */
  if (!key && !(key = own(call, PyObject_CallMethodObjArgs(member->chooser, names.key, member->name_of[slot], label, NULL)))) {
    return -1;
  }
  return read_integer(&call->core.slots[slot], key);
}

static int read_passed_array(bound_call *call, const Member *member, int slot, PyObject *object, int *mixed) {
  int device;
  if (member->kinds[slot] == SLOT_OUTPUT && PyBool_Check(object)) {
    if (object == Py_True) call->core.slots[slot].kind = RTCB_WANTED;
    call->objects[slot] = NULL;
    return 0;
  }
  const array_library *library = library_of(object);
  if (!library) return -1;
  if (library->how == INDIRECT) return NEEDS_PYTHON;
  if (library->how == NOT_AN_ARRAY) return Py_XDECREF(call_helper("refuse_as_array", object, NULL)), -1;
  if (read_array(&call->core, slot, object, library, member->kinds[slot] == SLOT_INPUT ? TO_READ : TO_WRITE, &device)) return -1;
  if (library->is_torch) {
    call->torch = library;
    call->tensors[call->tensor_count++] = (uint8_t)slot;
    if (member->kinds[slot] != SLOT_INPUT) call->written[call->written_count++] = (uint8_t)slot;
  }
  if (!call->library) call->library = library, call->first_array = slot, call->device = device;
  *mixed |= library->object != call->library->object;
  if (device == call->device) return 0;
  PyErr_Format(ArgumentError, "is on device %d, but '%U' is on device %d; move them to one device", device,
               member->name_of[call->first_array], call->device);
  return -1;
}

static int read_stream(bound_call *call, PyObject *object) {
  int device = -1;
  if (!PyLong_CheckExact(object) || PyLong_AsUnsignedLongLong(object) == (unsigned long long)-1) {
    PyErr_Clear();
    PyObject *found = own(call, call_helper("as_stream", object, NULL));
    if (!found || !PyArg_ParseTuple(found, "Oi", &object, &device)) return -1;
  }
  if (!(call->core.stream = PyLong_AsVoidPtr(object)) && PyErr_Occurred()) return -1;
  call->has_stream = 1;
  if (call->device < 0) call->device = device;
  if (device < 0 || device == call->device) return 0;
  PyErr_Format(ArgumentError, "is on device %d, but the arrays are on device %d", device, call->device);
  return -1;
}

static int read_sizes(PyObject *object, int64_t *sizes, int most) {
  for (int i = 0; i < most; i++) sizes[i] = 1;
  const int is_list = most > 1 && (PyTuple_Check(object) || PyList_Check(object));
  if (is_list ? read_integers(object, sizes, most) > 0 : (*sizes = PyLong_AsLongLong(object)) != -1 || !PyErr_Occurred()) {
    return 0;
  }
  PyErr_Clear();
  PyErr_Format(ArgumentError, "is %R, and must be %s", object, most > 1 ? "an integer, or up to three" : "an integer");
  return -1;
}

static int find_name(PyObject *const *known, int count, PyObject *name, int by_text) {
  for (int i = count - 1; i >= 0; i--) {
    if (by_text ? !PyUnicode_Compare(known[i], name) : known[i] == name) return i;
  }
  return -1;
}

/* The call's own keywords. The last three are in the order of their bits in `overrides`. */
enum { STREAM, GRID, BLOCK, SHARED, OPTIONS };

static int place_arguments(bound_call *call, const Member *member, const arguments *given, PyObject **options) {
  PyObject *const option_names[OPTIONS] = {names.stream, names.grid, names.block, names.shared};
  if (given->count > member->positional) {
    return Py_XDECREF(PyObject_CallMethod(member->chooser, "refuse_count", "n", given->count)), -1;
  }
  for (int i = 0; i < member->slot_count; i++) call->objects[i] = i < given->count ? given->values[i] : NULL;
  const Py_ssize_t keyword_count = given->keywords ? PyTuple_Size(given->keywords) : 0;
  for (Py_ssize_t i = 0; i < keyword_count; i++) {
    PyObject *name = PyTuple_GetItem(given->keywords, i), **place = NULL;
    for (int by_text = 0, found; !place && by_text < 2; by_text++) {
      if ((found = find_name(member->name_of, member->slot_count, name, by_text)) >= 0) {
        if (member->kinds[found] != SLOT_HIDDEN) place = &call->objects[found];
      } else if ((found = find_name(option_names, OPTIONS, name, by_text)) >= 0) {
        place = &options[found];
      }
    }
    if (!place) return Py_XDECREF(PyObject_CallMethod(member->chooser, "refuse_keyword", "O", name)), -1;
    if (*place) return PyErr_Format(ArgumentError, "'%U' is given twice, by position and by keyword", name), -1;
    *place = given->values[given->count + i];
  }
  return 0;
}

int bind_arguments(bound_call *call, const Member *member, PyObject *pins, const arguments *given) {
  PyObject *options[OPTIONS] = {NULL};
  rtcb_call *core = &call->core;
  int mixed = 0;
  call->library = NULL;
  call->device = -1;
  call->has_stream = 0;
  call->tensor_count = 0;
  call->written_count = 0;
  call->has_records = 0;
  if (place_arguments(call, member, given, options)) return -1;
  for (int i = 0; i < member->slot_count; i++) {
    PyObject *object = call->objects[i];
    int outcome;
    if (object == Py_None) object = call->objects[i] = NULL;
    if (!object && pins && (object = PyTuple_GetItem(pins, i)) != Py_None) {
      if (!object || read_integer(&core->slots[i], object)) return -1;
      continue;
    }
    if (!call->objects[i]) continue;
    switch (member->kinds[i]) {
      case SLOT_NUMBER: outcome = read_number(call, &core->slots[i], object); break;
      case SLOT_STRUCT: outcome = read_struct(call, &core->slots[i], object); break;
      case SLOT_AXIS: outcome = read_axis(call, member, i, object); break;
      default: outcome = read_passed_array(call, member, i, object, &mixed);
    }
    if (outcome) return outcome < 0 ? blame(member->name_of[i]) : outcome;
  }

  if (options[STREAM] && options[STREAM] != Py_None && read_stream(call, options[STREAM])) return blame(names.stream);
  if (mixed && !call->has_stream) return NEEDS_PYTHON;
  const int watched = call->tensor_count ? check_torch_thread(call) : 0;
  if (watched) return watched;
  for (int i = GRID; i <= SHARED; i++) {
    if (!options[i] || options[i] == Py_None) continue;
    int64_t *sizes = i == GRID ? core->geometry.grid : i == BLOCK ? core->geometry.block : &core->geometry.shared;
    if (read_sizes(options[i], sizes, i == SHARED ? 1 : 3)) {
      return blame(i == GRID ? names.grid : i == BLOCK ? names.block : names.shared);
    }
    core->overrides |= 1 << (i - GRID);
  }
  if (!(core->device = open_device(call->device))) return -1;
  if (call->has_stream) return 0;
  if (call->library && current_stream(call->library, call->device, &core->stream)) return -1;
  return check_captures(call->library ? call->library->object : NULL, core->device->index, core->stream);
}
