/* A kernel's slots and its groups of variants. Python is asked for whatever has not been seen before. */
#include "py_binding.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_GROUPS = 4096 }; /* Under jit, a param can take a new value at every call. */

static PyObject *GroupType;

/* Groups */

static rtcb_status advance(rtcb_group *group, int index, char *message) {
  Group *self = (Group *)((char *)group - offsetof(Group, group));
  rtcb_variant *variant = &group->variants[index];
  const rtcb_readiness before = variant->readiness;
  Program *program = NULL;
  Function *function = NULL;
  (void)message;
  PyObject *number = PyLong_FromLong(index);
  PyObject *method = before == RTCB_UNREAD ? names.read : names.load;
  PyObject *found = number ? PyObject_CallMethodObjArgs(self->choices, method, number, NULL) : NULL;
  Py_XDECREF(number);
  if (!found) return RTCB_HOST_FAILED;
  int sound = found == Py_None || (PyArg_ParseTuple(found, before == RTCB_UNREAD ? "O!" : "O!O!", ProgramType, &program,
                                                    FunctionType, &function) &&
                                   !PyList_Append(self->kept, found));
  Py_DECREF(found);
  if (sound && program && (program->is_select || program->slot_count != self->slot_count)) {
    sound = (PyErr_SetString(PyExc_ValueError, "the program was checked for another call"), 0);
  }
  if (!sound) return RTCB_HOST_FAILED;
  if (variant->readiness != before) return RTCB_OK; /* Another thread was quicker. */
  if (program) variant->program = &program->program;
  if (function) variant->function = &function->function;
  variant->readiness = function ? RTCB_LOADED : program ? RTCB_READ : RTCB_UNAVAILABLE;
  return RTCB_OK;
}

static int read_rules(rtcb_group *group, PyObject *list) {
  const int width = 1 + group->extent_count;
  if (group->variant_count < 0 || width < 1 || width > 1 + RTCB_MAX_KEYS || PyList_Size(list) > INT32_MAX / width) {
    return PyErr_SetString(PyExc_ValueError, "the group is too large"), -1;
  }
  const int count = (int)PyList_Size(list);
  int64_t *rules = calloc(1 + (size_t)(count * width), sizeof *rules);
  group->rules = rules;
  group->variants = calloc(1 + (size_t)group->variant_count, sizeof *group->variants);
  if (!rules || !group->variants) return PyErr_NoMemory(), -1;
  for (; group->rule_count < count; group->rule_count++, rules += width) {
    if (read_integers(PyList_GetItem(list, group->rule_count), rules, width) < 0) return -1;
    if (rules[0] < 0 || rules[0] >= group->variant_count) return PyErr_SetString(PyExc_ValueError, "no such variant"), -1;
  }
  return 0;
}

static PyObject *new_group(PyTypeObject *type, PyObject *args, PyObject *keywords) {
  PyObject *choices, *rules;
  Group *self = new_object(type);
  (void)keywords;
  GroupType = (PyObject *)type;
  if (!self) return NULL;
  if (!PyArg_ParseTuple(args, "OiO!i", &choices, &self->group.variant_count, &PyList_Type, &rules,
                        &self->group.extent_count) ||
      read_rules(&self->group, rules) || !(self->kept = PyList_New(0))) {
    return Py_DECREF(self), NULL;
  }
  self->choices = Py_NewRef(choices);
  self->group.advance = advance;
  return (PyObject *)self;
}

static void free_group(Group *self) {
  free(self->group.variants);
  free((void *)(uintptr_t)self->group.rules);
  Py_XDECREF(self->choices);
  Py_XDECREF(self->kept);
  free_object(self);
}

static PyType_Slot group_slots[] = {
    {Py_tp_new, SLOT_FUNCTION(new_group)}, {Py_tp_dealloc, SLOT_FUNCTION(free_group)}, {0, NULL}};
PyType_Spec group_spec = {"rtcbuild.runtime._launcher.Group", sizeof(Group), 0, Py_TPFLAGS_DEFAULT, group_slots};

/* Members */

static PyObject *make_group(Member *member, PyObject *key, const int64_t *keys) {
  PyObject *tuple = integer_tuple(keys, 1 + member->key_count);
  PyObject *group = tuple ? PyObject_CallMethodObjArgs(member->chooser, names.group, tuple, NULL) : NULL;
  Py_XDECREF(tuple);
  if (!group) return NULL;
  if ((PyObject *)Py_TYPE(group) != GroupType) return Py_DECREF(group), PyErr_Format(PyExc_TypeError, "not a group");
  ((Group *)group)->slot_count = member->slot_count;
  if (PyDict_Size(member->groups) >= MOST_GROUPS) PyDict_Clear(member->groups);
  if (member->select && PyDict_SetItem(member->groups, key, group)) Py_CLEAR(group);
  return group;
}

Group *find_group(Member *member, const rtcb_call *call) {
  int same = member->last && member->last_keys[0] == call->device->index;
  for (int i = 0; same && i < member->key_count; i++) same = member->last_keys[1 + i] == call->keys[i];
  if (same) return Py_INCREF((PyObject *)member->last), member->last;

  int64_t keys[1 + RTCB_MAX_KEYS] = {call->device->index};
  const size_t bytes = sizeof *keys * (size_t)member->key_count;
  memcpy(keys + 1, call->keys, bytes);
  PyObject *key = PyBytes_FromStringAndSize((const char *)keys, (Py_ssize_t)(bytes + sizeof *keys));
  if (!key) return NULL;
  PyObject *group = Py_XNewRef(PyDict_GetItem(member->groups, key));
  if (!group) limit_orphans(call), group = make_group(member, key, keys);
  Py_DECREF(key);
  if (group && member->select) {
    PyObject *before = (PyObject *)member->last;
    member->last = (Group *)Py_NewRef(group);
    memcpy(member->last_keys, keys, sizeof keys);
    Py_XDECREF(before);
  }
  return (Group *)group;
}

static PyObject *new_member(PyTypeObject *type, PyObject *args, PyObject *keywords) {
  PyObject *chooser, *slot_names, *labels;
  Program *select;
  const char *kinds;
  Py_ssize_t count;
  int positional, key_count;
  (void)keywords;
  if (!PyArg_ParseTuple(args, "OO!O!y#O!ii", &chooser, ProgramType, &select, &PyTuple_Type, &slot_names, &kinds, &count,
                        &PyTuple_Type, &labels, &positional, &key_count)) {
    return NULL;
  }
  if (!select->is_select || count != select->slot_count || count != PyTuple_Size(slot_names) ||
      count != PyTuple_Size(labels) || positional < 0 || positional > count || key_count < 0 ||
      key_count > RTCB_MAX_KEYS) {
    return PyErr_Format(PyExc_ValueError, "its slots do not match its program");
  }
  Member *self = new_object(type);
  if (!self) return NULL;
  self->chooser = Py_NewRef(chooser), self->slot_names = Py_NewRef(slot_names), self->labels = Py_NewRef(labels);
  self->select = (Program *)Py_NewRef((PyObject *)select);
  self->slot_count = (int)count, self->positional = positional, self->key_count = key_count;
  for (int i = 0; i < count; i++) {
    self->name_of[i] = PyTuple_GetItem(slot_names, i);
    self->kinds[i] = (uint8_t)kinds[i];
    if (kinds[i] == SLOT_OUTPUT) self->outputs[self->output_count++] = (uint8_t)i;
  }
  if (!(self->groups = PyDict_New())) Py_CLEAR(self);
  return (PyObject *)self;
}

/* A call that is under way holds its own references, so its code stays loaded until it is done. */
static PyObject *close_member(Member *self, PyObject *unused) {
  (void)unused;
  Py_CLEAR(self->select);
  Py_CLEAR(self->last);
  PyDict_Clear(self->groups);
  Py_RETURN_NONE;
}

static void free_member(Member *self) {
  Py_XDECREF(self->chooser);
  Py_XDECREF(self->slot_names);
  Py_XDECREF(self->labels);
  Py_XDECREF(self->groups);
  Py_XDECREF((PyObject *)self->select);
  Py_XDECREF((PyObject *)self->last);
  free_object(self);
}

static PyMethodDef member_methods[] = {{"close", METHOD(close_member), METH_NOARGS, NULL}, {NULL, NULL, 0, NULL}};
static PyType_Slot member_slots[] = {{Py_tp_new, SLOT_FUNCTION(new_member)},
                                     {Py_tp_dealloc, SLOT_FUNCTION(free_member)},
                                     {Py_tp_methods, member_methods},
                                     {0, NULL}};
PyType_Spec member_spec = {"rtcbuild.runtime._launcher.Member", sizeof(Member), 0, Py_TPFLAGS_DEFAULT, member_slots};
