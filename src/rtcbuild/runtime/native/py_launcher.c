/* The callable: from a Python call to a launch. kernel.py has the methods that it calls on itself. */
#include "py_binding.h"

#include <string.h>
#include <structmember.h>

/* Vectorcall joined the limited API in 3.12, but its flag and its convention have been the same since 3.9. */
#define HAS_VECTORCALL (1UL << 11)
#define COUNT_OF(count_and_flag) ((Py_ssize_t)((count_and_flag) & (SIZE_MAX >> 1)))
typedef PyObject *vector_function(PyObject *, PyObject *const *, size_t, PyObject *);

typedef struct {
  PyObject_HEAD
  vector_function *vectorcall;
  PyObject *name, *entries;
  Py_ssize_t count;
  struct entry { Member *member; PyObject *pins; } *members; /* Borrowed from `entries`. */
} Launcher;

typedef struct {
  Launcher *self;
  const arguments *given;
  int dry;           /* Only say what would be launched. */
  PyObject *reports; /* NULL, or a list of what was passed over. */
  Py_ssize_t position;
  Group *group;
  int lost_report;
} attempt;

static void report(attempt *at, int variant, rtcb_status status, PyObject *message) {
  PyObject *entry = Py_BuildValue("nOiiN", at->position, at->group ? at->group->choices : Py_None, variant, status, message);
  if (!entry || PyList_Append(at->reports, entry)) PyErr_Clear(), at->lost_report = 1;
  Py_XDECREF(entry);
}

static void passed_over(void *at, int variant, rtcb_status status, const char *message) {
  report(at, variant, status, PyUnicode_DecodeUTF8(message, (Py_ssize_t)strlen(message), "replace"));
}

static PyObject *allocate(bound_call *call, const rtcb_value *planned) {
  const array_library *library = call->library;
  if (library && library->how == TORCH && !call->has_stream) {
    const rtcb_value *like = &call->core.slots[call->first_array];
    if (like->dtype == planned->dtype && like->rank == planned->rank && (like->flags & RTCB_DENSE) &&
        (!like->rank || !memcmp(like->shape, planned->shape, sizeof *like->shape * (size_t)like->rank))) {
      return PyObject_CallMethodObjArgs(library->object, names.empty_like, call->objects[call->first_array], NULL);
    }
  }
  PyObject *request = Py_BuildValue("NiiN", integer_tuple(planned->shape, planned->rank), planned->dtype,
                                    call->core.device->index,
                                    call->has_stream ? PyLong_FromVoidPtr(call->core.stream) : Py_NewRef(Py_None));
  PyObject *array = !request  ? NULL
                    : library ? PyObject_CallMethodObjArgs(library->object, names.allocate,
                                                           call->objects[call->first_array], request, NULL)
                              : call_helper("allocate_alone", request, NULL);
  Py_XDECREF(request);
  return array;
}

static int allocate_outputs(bound_call *call, const Member *member) {
  for (int i = 0; call->core.planning >= 0 && i < member->slot_count; i++) {
    rtcb_value *value = &call->core.slots[i];
    if ((value->flags & (RTCB_PLANNED | RTCB_SCRATCH)) != RTCB_PLANNED) continue;
    const rtcb_value planned = *value;
    PyObject *array = call->objects[i] = own(call, allocate(call, &planned));
    const array_library *library = array ? library_of(array) : NULL;
    int device = -1;
    if (!library || (library->how >= DESCRIBED && read_array(&call->core, i, array, library, JUST_MADE, &device))) return -1;
    if (device != call->core.device->index || value->count != planned.count || value->dtype != planned.dtype ||
        !(value->flags & RTCB_DENSE)) {
      return raise_status(RTCB_BAD_LAUNCH, NULL, "the array library allocated something else than it was asked for"), -1;
    }
  }
  return 0;
}

static PyObject *results(const bound_call *call, const Member *member) {
  PyObject *array = member->output_count ? call->objects[member->outputs[0]] : NULL;
  if (member->output_count < 2) return Py_NewRef(array ? array : Py_None);
  PyObject *tuple = PyTuple_New(member->output_count);
  for (int i = 0; tuple && i < member->output_count; i++) {
    array = call->objects[member->outputs[i]];
    PyTuple_SetItem(tuple, i, Py_NewRef(array ? array : Py_None));
  }
  return tuple;
}

static PyObject *describe_plan(attempt *at, rtcb_call *call, PyObject *method) {
  static const int64_t nothing[3];
  const int64_t *grid = call->idle ? nothing : call->geometry.grid;
  const int launches = grid[0] && grid[1] && grid[2];
  int64_t resident = 0;
  if (launches && rtcb_active_blocks(call, &resident)) resident = 0;
  PyObject *facts = Py_BuildValue("OiNNNLLNO", at->group->choices, call->variant, integer_tuple(grid, 3),
                                  integer_tuple(launches ? call->geometry.block : nothing, 3),
                                  integer_tuple(launches ? call->geometry.cluster : nothing, 3),
                                  (long long)call->geometry.shared, (long long)resident,
                                  PyLong_FromVoidPtr(call->stream), at->reports);
  PyObject *plan = facts ? PyObject_CallMethodObjArgs((PyObject *)at->self, method, facts, NULL) : NULL;
  Py_XDECREF(facts);
  return plan;
}

static PyObject *launch(attempt *at, bound_call *call, const Member *member) {
  rtcb_call *core = &call->core;
  PyObject *self = (PyObject *)at->self, *pending = NULL;
  rtcb_status status;
  if (allocate_outputs(call, member)) return NULL;
  if (has_hooks && at->reports && !(pending = own(call, describe_plan(at, core, names._before)))) return NULL;
  Py_BEGIN_ALLOW_THREADS
  status = rtcb_launch(core);
  Py_END_ALLOW_THREADS
  if (pending && !own(call, PyObject_CallMethodObjArgs(self, names._after, pending, NULL))) return NULL;
  if (!status) return mark_written(call) ? NULL : results(call, member);
  PyObject *index = own(call, PyLong_FromLong(core->variant));
  PyObject *image = index ? own(call, PyObject_CallMethodObjArgs(at->group->choices, names.name_of, index, NULL)) : NULL;
  PyObject *text = image ? own(call, PyUnicode_FromFormat("%U: %s", image, core->message)) : NULL;
  const char *message = text ? PyUnicode_AsUTF8AndSize(text, NULL) : NULL;
  return message ? raise_status(status, NULL, message) : NULL;
}

static PyObject *indirectly(const attempt *at) {
  const arguments *given = at->given;
  const Py_ssize_t count = given->count + (given->keywords ? PyTuple_Size(given->keywords) : 0);
  PyObject *values = PyTuple_New(count), *result = NULL;
  for (Py_ssize_t i = 0; values && i < count; i++) PyTuple_SetItem(values, i, Py_NewRef(given->values[i]));
  if (values) {
    result = PyObject_CallMethodObjArgs((PyObject *)at->self, names._indirectly, values,
                                        given->keywords ? given->keywords : Py_None, at->dry ? Py_True : Py_False, NULL);
  }
  Py_XDECREF(values);
  return result;
}

/* The fields differ between images, so this waits until one is chosen. They are the text of its COMMIT. */
static int check_structs(const attempt *at, const bound_call *call, const Member *member) {
  const rtcb_program *program = call->core.program;
  if (!call->has_records || call->core.idle) return 0;
  const char *fields = program->texts[program->code[call->core.resume - 1].text];
  PyObject *given = PyDict_New();
  for (int i = 0; given && i < member->slot_count; i++) {
    if (member->kinds[i] != SLOT_STRUCT || !call->objects[i]) continue;
    if (PyDict_SetItem(given, member->name_of[i], call->objects[i])) Py_CLEAR(given);
  }
  PyObject *result = given ? PyObject_CallMethod((PyObject *)at->self, "_check_structs", "sO", fields, given) : NULL;
  Py_XDECREF(given);
  Py_XDECREF(result);
  return result ? 0 : -1;
}

/* Returns NULL with no exception if the member does not take the call. */
static PyObject *try_member(attempt *at, bound_call *call, const struct entry *entry) {
  Member *member = entry->member;
  rtcb_call *core = &call->core;
  const int bound = bind_arguments(call, member, entry->pins, at->given);
  if (bound == NEEDS_PYTHON) return indirectly(at);
  if (bound) {
    if (!PyErr_ExceptionMatches(ArgumentError)) return NULL;
    PyObject *error = take_error();
    if (at->reports) report(at, -1, RTCB_BAD_ARGUMENT, error);
    else Py_DECREF(error);
    return NULL;
  }
  if (!member->select) return raise_status(RTCB_BAD_BUNDLE, at->self->name, "its bundle is closed; load it again");
  /* A bundle from elsewhere may leave these unset. */
  for (int i = 0; i < member->key_count; i++) core->keys[i] = 0;
  if (rtcb_select(core, &member->select->program)) {
    if (at->reports) passed_over(at, -1, RTCB_BAD_ARGUMENT, core->message);
    return NULL;
  }
  if (!(at->group = find_group(member, core))) return NULL;
  const rtcb_status status = rtcb_choose(core, &at->group->group, at->reports ? passed_over : NULL, at);
  if (!status && check_structs(at, call, member)) return NULL;
  if (!status) return at->dry ? describe_plan(at, core, names._planned) : launch(at, call, member);
  if (status != RTCB_NO_IMAGE && status != RTCB_DECLINED && status != RTCB_UNFIT) {
    return raise_status(status, at->self->name, core->message);
  }
  if (at->reports && !at->group->group.variant_count) passed_over(at, -1, RTCB_NO_IMAGE, "");
  return NULL;
}

static PyObject *try_members(attempt *at) {
  bound_call call;
  PyObject *result = NULL;
  for (at->position = 0; at->position < at->self->count; at->position++) {
    const struct entry *entry = &at->self->members[at->position];
    call.owned_count = 0;
    at->group = NULL;
    rtcb_begin(&call.core, entry->member->slot_count);
    result = try_member(at, &call, entry);
    rtcb_end(&call.core);
    while (call.owned_count) Py_DECREF(call.owned[--call.owned_count]);
    Py_XDECREF((PyObject *)at->group);
    if (result || PyErr_Occurred()) break;
  }
  return result;
}

static int has_none(const arguments *given) {
  const Py_ssize_t count = given->count + (given->keywords ? PyTuple_Size(given->keywords) : 0);
  for (Py_ssize_t i = 0; i < count; i++) {
    if (given->values[i] == Py_None) return 1;
  }
  return 0;
}

static PyObject *run(Launcher *self, const arguments *given, int dry) {
  attempt at = {.self = self, .given = given, .dry = dry};
  PyObject *result;
  /* Reasons are worded only when somebody will read them. So a call that is refused is tried twice. */
  if (!dry && !has_hooks && ((result = try_members(&at)) || PyErr_Occurred())) return result;
  if (!(at.reports = PyList_New(0))) return NULL;
  if (!(result = try_members(&at)) && !PyErr_Occurred()) {
    PyObject *error = at.lost_report ? PyErr_NoMemory()
                                     : PyObject_CallMethodObjArgs((PyObject *)self, names._refusal, at.reports,
                                                                  has_none(given) ? Py_True : Py_False, NULL);
    if (error) PyErr_SetObject((PyObject *)Py_TYPE(error), error);
    Py_XDECREF(error);
  }
  Py_DECREF(at.reports);
  return result;
}

static PyObject *call_vector(PyObject *self, PyObject *const *values, size_t count, PyObject *keywords) {
  return run((Launcher *)self, &(arguments){values, COUNT_OF(count), keywords}, 0);
}

static PyObject *explain(Launcher *self, PyObject *const *values, Py_ssize_t count, PyObject *keywords) {
  return run(self, &(arguments){values, count, keywords}, 1);
}

/* Before 3.12 a subclass does not inherit vectorcall, and so comes this way. */
static PyObject *call_tuple(PyObject *self, PyObject *positional, PyObject *by_name) {
  PyObject *values[2 * RTCB_MAX_SLOTS], *name, *keywords = NULL;
  const Py_ssize_t count = PyTuple_Size(positional), keyword_count = by_name ? PyDict_Size(by_name) : 0;
  if (count + keyword_count > 2 * RTCB_MAX_SLOTS) return PyErr_Format(ArgumentError, "no kernel takes so many arguments");
  if (keyword_count && !(keywords = PyTuple_New(keyword_count))) return NULL;
  for (Py_ssize_t i = 0; i < count; i++) values[i] = PyTuple_GetItem(positional, i);
  for (Py_ssize_t i = 0, place = 0; i < keyword_count && PyDict_Next(by_name, &place, &name, &values[count + i]); i++) {
    PyTuple_SetItem(keywords, i, Py_NewRef(name));
  }
  PyObject *result = call_vector(self, values, (size_t)count, keywords);
  Py_XDECREF(keywords);
  return result;
}

static PyObject *new_launcher(PyTypeObject *type, PyObject *args, PyObject *keywords) {
  PyObject *name, *entries;
  (void)keywords;
  Launcher *self = PyArg_ParseTuple(args, "UO!", &name, &PyTuple_Type, &entries) ? new_object(type) : NULL;
  if (!self) return NULL;
  self->vectorcall = call_vector;
  self->name = Py_NewRef(name);
  self->entries = Py_NewRef(entries);
  self->count = PyTuple_Size(entries);
  if (!(self->members = PyMem_Calloc((size_t)self->count + 1, sizeof *self->members))) {
    return Py_DECREF(self), PyErr_NoMemory();
  }
  for (Py_ssize_t i = 0; i < self->count; i++) {
    struct entry *entry = &self->members[i];
    if (!PyArg_ParseTuple(PyTuple_GetItem(entries, i), "O!|O!", MemberType, &entry->member, &PyTuple_Type, &entry->pins)) {
      return Py_DECREF(self), NULL;
    }
  }
  return (PyObject *)self;
}

static void free_launcher(Launcher *self) {
  Py_XDECREF(self->name);
  Py_XDECREF(self->entries);
  PyMem_Free(self->members);
  free_object(self);
}

static PyMemberDef fields[] = {{"__vectorcalloffset__", T_PYSSIZET, offsetof(Launcher, vectorcall), READONLY, NULL},
                               {NULL, 0, 0, 0, NULL}};
static PyMethodDef methods[] = {{"_explain", METHOD(explain), METH_FASTCALL | METH_KEYWORDS, NULL},
                                {NULL, NULL, 0, NULL}};
static PyType_Slot slots[] = {{Py_tp_new, SLOT_FUNCTION(new_launcher)},
                              {Py_tp_dealloc, SLOT_FUNCTION(free_launcher)},
                              {Py_tp_call, SLOT_FUNCTION(call_tuple)},
                              {Py_tp_members, fields},
                              {Py_tp_methods, methods},
                              {0, NULL}};
PyType_Spec launcher_spec = {"rtcbuild.runtime._launcher.Launcher", sizeof(Launcher), 0,
                             Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | HAS_VECTORCALL, slots};
