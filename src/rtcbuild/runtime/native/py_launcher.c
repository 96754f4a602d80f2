/* The callable: from a Python call to a launch. kernel.py has the methods that it calls on itself. */
#include "py_binding.h"

#include <string.h>
#include <structmember.h>

/* Vectorcall joined the limited API in 3.12, but its flag and its convention have been the same since 3.9. */
#define HAS_VECTORCALL (1UL << 11)
#define COUNT_OF(count_and_flag) ((Py_ssize_t)((count_and_flag) & (SIZE_MAX >> 1)))

static Py_ssize_t count_all(const arguments *given) {
  return given->count + (given->keywords ? PyTuple_Size(given->keywords) : 0);
}

/* What a call launches, or would */

static PyObject *passed_over(const rtcb_call *call) {
  PyObject *list = PyList_New(0);
  for (const rtcb_report *report = call->reports; list && report; report = report->next) {
    rtcb_clear();
    rtcb_add_report_name(report);
    PyObject *name = reason_text();
    rtcb_fail(report->status, "%s", report->reason);
    if (report->status == RTCB_NO_IMAGE) rtcb_add_why_no_image(report, report->next, "");
    if (append_new(list, Py_BuildValue("NN", name, reason_text()))) Py_CLEAR(list);
  }
  return list;
}

/* The name, dtype, offset and bytes of each scratch array that is the call's own. */
static PyObject *scratch_arrays(const rtcb_call *call) {
  PyObject *list = PyList_New(0);
  for (int i = 0; list && i < call->slot_count; i++) {
    const rtcb_value *array = &call->slots[i];
    if ((array->flags & (RTCB_SCRATCH | RTCB_VIEW)) != RTCB_SCRATCH || !array->count) continue;
    PyObject *facts = Py_BuildValue("NiKK", text_of(call->kernel->slots[i].name), array->dtype,
                                    (unsigned long long)array->address, (unsigned long long)rtcb_bytes_of(array));
    if (append_new(list, facts)) Py_CLEAR(list);
  }
  return list;
}

static PyObject *plan_facts(rtcb_call *core);

static PyObject *steps_of(const rtcb_call *call) {
  PyObject *list = PyList_New(0);
  for (int i = 0; list && call->kernel->steps && i < rtcb_step_count(call); i++) {
    rtcb_call *step = call->steps->calls[i];
    if (step->parent == call && append_new(list, plan_facts(step))) Py_CLEAR(list);
  }
  return list;
}

/* What plans.py makes a Plan of. */
static PyObject *plan_facts(rtcb_call *core) {
  static const int64_t nothing[3];
  const rtcb_call *outermost = core;
  while (outermost->parent) outermost = outermost->parent;
  const unsigned long long scratch_bytes = core->parent ? 0 : rtcb_place_scratch(core, 0);
  const rtcb_geometry *geometry = &core->geometry;
  const rtcb_device *device = core->device;
  const int launches = rtcb_has_blocks(core);
  int64_t resident = 0;
  if (launches && rtcb_active_blocks(core, &resident)) resident = 0;
  const int64_t *block = launches ? geometry->block : nothing;
  const int64_t warps = (block[0] * block[1] * block[2] + device->warp - 1) / device->warp;
  const double occupancy = (double)(resident * warps * device->warp) / device->threads_per_sm / device->sm_count;
  PyObject *operation = core->parent ? text_of(outermost->kernel->name) : Py_NewRef(Py_None);
  return Py_BuildValue("NNNNLLdiNNNNKN", image_facts(core->kernel, core->variant->labels, core->image),
                       integer_tuple(core->idle ? nothing : geometry->grid, 3), integer_tuple(block, 3),
                       integer_tuple(launches ? geometry->cluster : nothing, 3), (long long)geometry->shared,
                       (long long)resident, occupancy, device->index, PyLong_FromVoidPtr(core->stream),
                       passed_over(core), steps_of(core), operation, scratch_bytes, scratch_arrays(core));
}

static PyObject *describe_plan(const bound_call *call, rtcb_call *core, PyObject *method) {
  PyObject *facts = plan_facts(core);
  PyObject *plan = facts ? PyObject_CallMethodObjArgs((PyObject *)call->launcher, method, facts, NULL) : NULL;
  Py_XDECREF(facts);
  return plan;
}

/* Launching */

static PyObject *allocate(bound_call *call, const rtcb_value *planned) {
  const array_library *library = call->library;
  PyObject *first = library ? call->objects[call->first_array] : NULL;
  if (library && library->how == TORCH && !call->has_stream) {
    PyObject *made = library->has_shortcut ? allocate_torch(first, planned, call->device) : NULL;
    if (made || PyErr_Occurred()) return made;
    const rtcb_value *like = &call->core.slots[call->first_array];
    if (like->dtype == planned->dtype && like->rank == planned->rank && (like->flags & RTCB_DENSE) &&
        (!like->rank || !memcmp(like->shape, planned->shape, sizeof *like->shape * (size_t)like->rank))) {
      return PyObject_CallMethodObjArgs(library->object, names.empty_like, first, NULL);
    }
  }
  PyObject *stream = call->has_stream ? PyLong_FromVoidPtr(call->core.stream) : Py_NewRef(Py_None);
  PyObject *request = Py_BuildValue("NiiN", integer_tuple(planned->shape, planned->rank), planned->dtype,
                                    call->core.device->index, stream);
  if (!request) return NULL;
  PyObject *array = library ? PyObject_CallMethodObjArgs(library->object, names.allocate, first, request, NULL)
                            : call_helper("arguments", "allocate_alone", request, NULL);
  Py_DECREF(request);
  return array;
}

/* For an output with `like`, which was allocated contiguous. */
static PyObject *with_strides(PyObject *array, const rtcb_value *planned) {
  const array_library *library = library_of(array);
  if (!library) return NULL;
  return PyObject_CallMethod(library->object, "with_strides", "ON", array,
                             integer_tuple(planned->strides, planned->rank));
}

static int has_layout_of(const rtcb_value *array, const rtcb_value *planned) {
  if (planned->flags & RTCB_DENSE) return array->flags & RTCB_DENSE;
  for (int i = 0; i < planned->rank; i++) {
    if (array->rank != planned->rank || rtcb_stride(array, i) != rtcb_stride(planned, i)) return 0;
  }
  return 1;
}

static int allocate_outputs(bound_call *call) {
  for (int i = 0; call->core.planning >= 0 && i < call->core.slot_count; i++) {
    rtcb_value *value = &call->core.slots[i];
    if ((value->flags & (RTCB_PLANNED | RTCB_SCRATCH)) != RTCB_PLANNED) continue;
    const rtcb_value planned = *value;
    PyObject *made = allocate(call, &planned);
    if (made && !(planned.flags & RTCB_DENSE)) {
      PyObject *contiguous = made;
      made = with_strides(contiguous, &planned);
      Py_DECREF(contiguous);
    }
    call->objects[i] = own(call, made);
    const array_library *library = call->objects[i] ? library_of(call->objects[i]) : NULL;
    int device = -1;
    if (!library) return -1;
    if (library->how >= DESCRIBED && read_array(&call->core, i, call->objects[i], library, JUST_MADE, &device)) {
      return -1;
    }
    if (device != call->core.device->index || value->count != planned.count || value->dtype != planned.dtype ||
        !has_layout_of(value, &planned)) {
      raise_status(rtcb_fail(RTCB_BAD_LAUNCH, "the array library allocated something else than it was asked for"));
      return -1;
    }
  }
  return 0;
}

static PyObject *output(const bound_call *call, int position) {
  PyObject *array = call->objects[call->slots->outputs[position]];
  return Py_NewRef(array ? array : Py_None);
}

static PyObject *results(const bound_call *call) {
  const int count = call->slots->output_count;
  if (count < 2) return count ? output(call, 0) : Py_NewRef(Py_None);
  PyObject *tuple = PyTuple_New(count);
  for (int i = 0; tuple && i < count; i++) PyTuple_SetItem(tuple, i, output(call, i));
  return tuple;
}

/* Runs the hooks around a step. The launch has let go of the GIL. */
static rtcb_status watch_step(void *context, rtcb_call *step, int is_done) {
  bound_call *call = context;
  char reason[RTCB_MESSAGE]; /* A hook may launch, and so write over that of a step which failed. */
  PyObject *result;
  strcpy(reason, rtcb_reason());
  PyEval_RestoreThread(call->thread);
  if (is_done) {
    result = PyObject_CallMethodObjArgs((PyObject *)call->launcher, names._after, call->pending, NULL);
    Py_XDECREF(result);
    Py_DECREF(call->pending);
  } else {
    result = call->pending = describe_plan(call, step, names._before);
  }
  call->thread = PyEval_SaveThread();
  return rtcb_fail(result ? RTCB_OK : RTCB_HOST_FAILED, "%s", reason);
}

static PyObject *launch(bound_call *call) {
  PyObject *pending = NULL, *failure = NULL;
  if (allocate_outputs(call)) return NULL;
  if (has_hooks && call->core.explains && call->core.kernel->steps) {
    call->core.watch = watch_step;
    call->core.watch_context = call;
  } else if (has_hooks && call->core.explains) {
    pending = own(call, describe_plan(call, &call->core, names._before));
    if (!pending) return NULL;
  }
  call->thread = PyEval_SaveThread();
  const rtcb_status status = rtcb_launch(&call->core);
  PyEval_RestoreThread(call->thread);
  if (status) {
    /* It is taken now, since a hook may launch and so write over the reason. */
    raise_status(rtcb_blame_variant(status, &call->core));
    failure = own(call, take_error());
  }
  /* Whatever comes of the call, since some of it may have been queued. */
  if (mark_written(call)) failure = own(call, take_error());
  if (pending && !own(call, PyObject_CallMethodObjArgs((PyObject *)call->launcher, names._after, pending, NULL))) {
    return NULL;
  }
  if (failure) PyErr_SetObject((PyObject *)Py_TYPE(failure), failure);
  return failure ? NULL : results(call);
}

static PyObject *indirectly(const bound_call *call, int is_dry) {
  const arguments *given = call->given;
  const Py_ssize_t count = count_all(given);
  PyObject *values = PyTuple_New(count);
  if (!values) return NULL;
  for (Py_ssize_t i = 0; i < count; i++) PyTuple_SetItem(values, i, Py_NewRef(given->values[i]));
  PyObject *result = PyObject_CallMethodObjArgs((PyObject *)call->launcher, names._indirectly, values,
                                                given->keywords ? given->keywords : Py_None,
                                                is_dry ? Py_True : Py_False, NULL);
  Py_DECREF(values);
  return result;
}

/* The fields differ between images, so this waits until one is chosen. They are the text of its COMMIT. */
static int check_structs(const bound_call *call) {
  const rtcb_program *program = call->core.program;
  if (!call->has_records || call->core.idle) return 0;
  const char *fields = program->texts[program->code[call->core.resume - 1].text];
  PyObject *given = PyDict_New();
  for (int i = 0; given && i < call->core.slot_count; i++) {
    if (call->core.kernel->slots[i].kind != RTCB_SLOT_STRUCT || !call->objects[i]) continue;
    if (PyDict_SetItem(given, call->slots->names[i], call->objects[i])) Py_CLEAR(given);
  }
  PyObject *result = given ? PyObject_CallMethod((PyObject *)call->launcher, "_check_structs", "sO", fields, given)
                           : NULL;
  Py_XDECREF(given);
  Py_XDECREF(result);
  return result ? 0 : -1;
}

static PyObject *raise_refusal(const bound_call *call, rtcb_status status) {
  int gave_none = 0;
  for (Py_ssize_t i = 0; i < count_all(call->given); i++) gave_none |= call->given->values[i] == Py_None;
  if (status == RTCB_BAD_ARGUMENT && !gave_none && strstr(rtcb_reason(), " is missing")) {
    rtcb_add("\nThe call is %s", call->launcher->kernel->signature);
  }
  raise_status(status);
  if (status != RTCB_BAD_ARGUMENT || !call->cause) return NULL;
  PyObject *error = take_error();
  PyException_SetCause(error, Py_NewRef(call->cause));
  PyErr_SetObject((PyObject *)Py_TYPE(error), error);
  Py_DECREF(error);
  return NULL;
}

static void set_waiting(rtcb_binding *binding, int waiting) {
  bound_call *call = (bound_call *)binding;
  if (waiting) call->thread = PyEval_SaveThread();
  else PyEval_RestoreThread(call->thread);
}

static PyObject *run(Launcher *self, const arguments *given, int is_dry) {
  bound_call call;
  PyObject *result = NULL;
  if (enter_bundle(self->bundle)) return NULL;
  call.binding = (rtcb_binding){self->kernel->name, self->alternatives, self->count, self->target, is_dry || has_hooks,
                                bind_arguments, set_waiting};
  call.launcher = self;
  call.given = given;
  call.cause = NULL;
  call.owned_count = 0;
  call.needs_python = 0;
  const rtcb_status status = rtcb_plan(&call.core, &call.binding);
  call.core.scratch = self->scratch;
  call.core.guard_bytes = self->guard_bytes;
  if (call.needs_python) result = indirectly(&call, is_dry);
  else if (status) raise_refusal(&call, status);
  else if (!check_structs(&call)) result = is_dry ? describe_plan(&call, &call.core, names._planned) : launch(&call);
  rtcb_end(&call.core);
  release_owned(&call);
  Py_XDECREF(call.cause);
  leave_bundle(self->bundle);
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
  PyObject *values[2 * RTCB_MAX_SLOTS], *name;
  const Py_ssize_t count = PyTuple_Size(positional), keyword_count = by_name ? PyDict_Size(by_name) : 0;
  if (count + keyword_count > 2 * RTCB_MAX_SLOTS) {
    return PyErr_Format(ArgumentError, "no kernel takes so many arguments");
  }
  PyObject *keywords = keyword_count ? PyTuple_New(keyword_count) : NULL;
  if (keyword_count && !keywords) return NULL;
  for (Py_ssize_t i = 0; i < count; i++) values[i] = PyTuple_GetItem(positional, i);
  for (Py_ssize_t i = 0, place = 0; i < keyword_count && PyDict_Next(by_name, &place, &name, &values[count + i]); i++) {
    PyTuple_SetItem(keywords, i, Py_NewRef(name));
  }
  PyObject *result = call_vector(self, values, (size_t)count, keywords);
  Py_XDECREF(keywords);
  return result;
}

/* Making one */

static rtcb_status name_slots(const rtcbuild_kernel *kernel, python_slots *slots) {
  for (int i = 0; i < kernel->slot_count; i++) {
    slots->names[i] = text_of(kernel->slots[i].name);
    if (!slots->names[i]) return RTCB_HOST_FAILED;
    PyUnicode_InternInPlace(&slots->names[i]); /* So that a keyword is found by its address. */
    if (kernel->slots[i].kind == RTCB_SLOT_OUTPUT) slots->outputs[slots->output_count++] = (uint8_t)i;
  }
  return RTCB_OK;
}

/* Of a `one_of`, it keeps the alternatives that have the chosen axes and labels. If none has, the first says why. */
static rtcb_status keep_alternatives(Launcher *self, const rtcb_choice *choices, size_t count) {
  const rtcb_alternatives *all;
  RTCB_TRY(rtcb_alternatives_of(self->kernel, &all));
  self->alternatives = rtcb_allocate(&self->arena, all->count, sizeof *self->alternatives);
  self->slots = rtcb_allocate(&self->arena, all->count, sizeof *self->slots);
  if (!self->alternatives || !self->slots) return RTCB_BAD_BUNDLE;
  for (size_t i = 0; i < all->count; i++) {
    python_slots *slots = &self->slots[self->count];
    const rtcb_status status = rtcb_pin(all->kernels[i], choices, count, &slots->pins);
    if (status == RTCB_BAD_ARGUMENT) continue;
    RTCB_TRY(status);
    self->alternatives[self->count++] = all->kernels[i];
    RTCB_TRY(name_slots(all->kernels[i], slots));
  }
  if (self->count || !all->count) return RTCB_OK;
  return rtcb_wrap(rtcb_pin(all->kernels[0], choices, count, &self->slots->pins), "%s.select(): ", self->kernel->name);
}

static PyObject *new_launcher(PyTypeObject *type, PyObject *args, PyObject *keywords) {
  rtcb_choice choices[RTCB_MAX_KEYS];
  PyObject *name, *pins;
  CoreBundle *bundle;
  const char *target;
  (void)keywords;
  if (!PyArg_ParseTuple(args, "O!UO!z", CoreBundleType, &bundle, &name, &PyList_Type, &pins, &target)) return NULL;
  const int count = read_choices(pins, choices);
  if (count < 0 || enter_bundle(bundle)) return NULL;
  Launcher *self = new_object(type);
  if (self) {
    self->vectorcall = call_vector;
    self->bundle = (CoreBundle *)Py_NewRef((PyObject *)bundle);
    self->target = target ? rtcb_copy_text(&self->arena, target) : NULL;
    rtcb_status status = target && !self->target ? RTCB_BAD_BUNDLE : find_kernel(bundle, name, &self->kernel);
    if (!status) status = keep_alternatives(self, choices, (size_t)count);
    if (status) raise_status(status);
    if (status) Py_CLEAR(self);
  }
  leave_bundle(bundle);
  return (PyObject *)self;
}

static void free_launcher(Launcher *self) {
  for (size_t i = 0; i < self->count; i++) {
    for (int slot = 0; slot < self->alternatives[i]->slot_count; slot++) Py_XDECREF(self->slots[i].names[slot]);
  }
  rtcb_free_arena(&self->arena);
  Py_XDECREF((PyObject *)self->bundle);
  free_object(self);
}

static PyObject *alternative_names(Launcher *self, PyObject *unused) {
  PyObject *list = PyList_New(0);
  (void)unused;
  for (size_t i = 0; list && i < self->count; i++) {
    if (append_new(list, text_of(self->alternatives[i]->name))) Py_CLEAR(list);
  }
  return list;
}

static PyMemberDef fields[] = {{"__vectorcalloffset__", T_PYSSIZET, offsetof(Launcher, vectorcall), READONLY, NULL},
                               {"_scratch", T_ULONGLONG, offsetof(Launcher, scratch), 0, NULL},
                               {"_guard_bytes", T_ULONGLONG, offsetof(Launcher, guard_bytes), 0, NULL},
                               {NULL, 0, 0, 0, NULL}};
static PyMethodDef methods[] = {{"_alternative_names", METHOD(alternative_names), METH_NOARGS, NULL},
                                {"_explain", METHOD(explain), METH_FASTCALL | METH_KEYWORDS, NULL},
                                {"_variable", METHOD(find_variable), METH_VARARGS, NULL},
                                {NULL, NULL, 0, NULL}};
static PyType_Slot slots[] = {{Py_tp_new, SLOT_FUNCTION(new_launcher)},
                              {Py_tp_dealloc, SLOT_FUNCTION(free_launcher)},
                              {Py_tp_call, SLOT_FUNCTION(call_tuple)},
                              {Py_tp_members, fields},
                              {Py_tp_methods, methods},
                              {0, NULL}};
PyType_Spec launcher_spec = {"rtcbuild.runtime._launcher.Launcher", sizeof(Launcher), 0,
                             Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | HAS_VECTORCALL, slots};
