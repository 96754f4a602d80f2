/* Programs, modules and functions as Python objects. */
#include "py_binding.h"

#include <stdlib.h>
#include <string.h>

#include "driver.h"

/* Programs */

static int32_t narrowed(int64_t value) { return value == (int32_t)value ? (int32_t)value : INT32_MIN; }

static int read_code(rtcb_instruction *code, PyObject *list) {
  for (Py_ssize_t i = 0; i < PyList_Size(list); i++) {
    int64_t words[6] = {-1};
    if (read_integers(PyList_GetItem(list, i), words, 6) < 0) return -1;
    code[i] = (rtcb_instruction){.op = narrowed(words[0]), .text = narrowed(words[1]), .a = narrowed(words[2]),
                                 .b = narrowed(words[3]), .c = narrowed(words[4]), .d = narrowed(words[5])};
  }
  return 0;
}

static int read_program(Program *self, PyObject *constants, PyObject *code, PyObject *texts, PyObject *parameters) {
  rtcb_program *program = &self->program;
  int64_t offsets[RTCB_MAX_PARAMETERS];
  if (PyList_Size(constants) > RTCB_MAX_REGISTERS || PyList_Size(code) > RTCB_MAX_REGISTERS ||
      PyList_Size(texts) > RTCB_MAX_REGISTERS + 1) {
    return PyErr_SetString(PyExc_ValueError, "it is too long"), -1;
  }
  if (!(self->texts = PyList_AsTuple(texts))) return -1;
  if ((program->parameter_count = read_integers(parameters, offsets, RTCB_MAX_PARAMETERS)) < 0) return -1;
  program->constant_count = (int32_t)PyList_Size(constants);
  program->length = (int32_t)PyList_Size(code);
  program->text_count = (int32_t)PyList_Size(texts);
  /* One block, in falling order of alignment. */
  int64_t *numbers = calloc(1, 1 + sizeof(int64_t) * (size_t)(program->constant_count + program->text_count) +
                                   sizeof(rtcb_instruction) * (size_t)program->length +
                                   sizeof(int32_t) * (size_t)program->parameter_count);
  if (!numbers) return PyErr_NoMemory(), -1;
  const char **words = (const char **)(numbers + program->constant_count);
  rtcb_instruction *instructions = (rtcb_instruction *)(words + program->text_count);
  int32_t *places = (int32_t *)(instructions + program->length);
  program->constants = numbers, program->texts = words, program->code = instructions, program->parameters = places;
  for (int i = 0; i < program->parameter_count; i++) places[i] = narrowed(offsets[i]);
  for (int i = 0; i < program->text_count; i++) {
    if (!(words[i] = PyUnicode_AsUTF8AndSize(PyTuple_GetItem(self->texts, i), NULL))) return -1;
  }
  if (read_integers(constants, numbers, program->constant_count) < 0 || read_code(instructions, code)) return -1;
  const char *fault = rtcb_validate(program, self->slot_count, self->is_select);
  return fault ? PyErr_SetString(PyExc_ValueError, fault), -1 : 0;
}

static PyObject *new_program(PyTypeObject *type, PyObject *args, PyObject *keywords) {
  PyObject *constants, *code, *texts, *parameters;
  Program *self = new_object(type);
  (void)keywords;
  if (self && (!PyArg_ParseTuple(args, "(O!O!O!O!i)ip", &PyList_Type, &constants, &PyList_Type, &code, &PyList_Type,
                                 &texts, &PyList_Type, &parameters, &self->program.buffer_bytes, &self->slot_count,
                                 &self->is_select) ||
               read_program(self, constants, code, texts, parameters))) {
    Py_CLEAR(self);
  }
  return (PyObject *)self;
}

static void free_program(Program *self) {
  free((void *)(uintptr_t)self->program.constants);
  Py_XDECREF(self->texts);
  free_object(self);
}

static PyType_Slot program_slots[] = {
    {Py_tp_new, SLOT_FUNCTION(new_program)}, {Py_tp_dealloc, SLOT_FUNCTION(free_program)}, {0, NULL}};
PyType_Spec program_spec = {"rtcbuild.runtime._launcher.Program", sizeof(Program), 0, Py_TPFLAGS_DEFAULT, program_slots};

/* Modules. Unloading waits for the GPU, which a destructor must not do. So a module that nothing uses any more becomes
 * an orphan, and is unloaded when a bundle is closed or many have gathered. */

typedef struct loaded {
  rtcb_module module;
  struct loaded *next;
} loaded;

typedef struct {
  PyObject_HEAD
  loaded *code;
} Module;

enum { MOST_ORPHANS = 64 };
static loaded *orphans;
static long orphan_count;

static void unload_all(void) {
  loaded *list = orphans;
  orphans = NULL;
  orphan_count = 0;
  Py_BEGIN_ALLOW_THREADS
  for (loaded *next; list; list = next) {
    next = list->next;
    rtcb_unload_module(&list->module);
    free(list);
  }
  Py_END_ALLOW_THREADS
}

PyObject *unload_orphans(PyObject *self, PyObject *unused) {
  (void)self, (void)unused;
  unload_all();
  Py_RETURN_NONE;
}

void limit_orphans(const rtcb_call *call) {
  int capturing = 0;
  if (orphan_count < MOST_ORPHANS) return;
  if (!call->stream || (!rtcb_driver.stream_capturing(call->stream, &capturing) && !capturing)) unload_all();
}

static PyObject *new_module(PyTypeObject *type, PyObject *args, PyObject *keywords) {
  char message[RTCB_MESSAGE];
  PyObject *image;
  int index;
  rtcb_status status;
  (void)keywords;
  const rtcb_device *device = PyArg_ParseTuple(args, "iS", &index, &image) ? open_device(index) : NULL;
  Module *self = device ? new_object(type) : NULL;
  if (!self) return NULL;
  if (!(self->code = calloc(1, sizeof *self->code))) return Py_DECREF(self), PyErr_NoMemory();
  const char *bytes = PyBytes_AsString(image); /* With the zero byte after it that PTX needs. */
  Py_BEGIN_ALLOW_THREADS
  status = rtcb_load_module(&self->code->module, device, bytes, message);
  Py_END_ALLOW_THREADS
  if (!status) return (PyObject *)self;
  Py_DECREF(self);
  return raise_status(status, NULL, message);
}

static void free_module(Module *self) {
  if (self->code && self->code->module.handle) {
    self->code->next = orphans;
    orphans = self->code;
    orphan_count++;
  } else {
    free(self->code);
  }
  free_object(self);
}

static PyObject *find_function(Module *self, PyObject *symbol) {
  char message[RTCB_MESSAGE];
  rtcb_status status;
  const char *name = PyUnicode_AsUTF8AndSize(symbol, NULL);
  Function *found = name ? new_object((PyTypeObject *)FunctionType) : NULL;
  if (!found) return NULL;
  found->module = Py_NewRef((PyObject *)self);
  Py_BEGIN_ALLOW_THREADS
  status = rtcb_find_function(&found->function, &self->code->module, name, message);
  Py_END_ALLOW_THREADS
  if (!status) return (PyObject *)found;
  Py_DECREF(found);
  return raise_status(status, NULL, message);
}

static PyMethodDef module_methods[] = {{"function", METHOD(find_function), METH_O, NULL}, {NULL, NULL, 0, NULL}};
static PyType_Slot module_slots[] = {{Py_tp_new, SLOT_FUNCTION(new_module)},
                                     {Py_tp_dealloc, SLOT_FUNCTION(free_module)},
                                     {Py_tp_methods, module_methods},
                                     {0, NULL}};
PyType_Spec module_spec = {"rtcbuild.runtime._launcher.Module", sizeof(Module), 0, Py_TPFLAGS_DEFAULT, module_slots};

static void free_function(Function *self) {
  Py_XDECREF(self->module);
  free_object(self);
}

static PyType_Slot function_slots[] = {{Py_tp_dealloc, SLOT_FUNCTION(free_function)}, {0, NULL}};
PyType_Spec function_spec = {"rtcbuild.runtime._launcher.Function", sizeof(Function), 0,
                             Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, function_slots};
