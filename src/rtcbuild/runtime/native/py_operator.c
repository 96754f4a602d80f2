/* The commonest call of a torch operator, with no Python between the dispatcher and the launcher.
 *
 * torch/shortcuts.py has the same rule, and all the others. Whatever this does not take, or a kernel refuses, goes
 * there as it came. */
#include "py_binding.h"

/* The items of the tuple that the function is bound to. */
enum { KERNEL, OTHERWISE, TENSOR, IDENTIFY, USUAL_KEYS, REGISTERED, FOR_DEVICE, FOR_EVERY_DEVICE };

/* `args` are the dispatch keys, and then the operator's positional arguments. */
static int is_usual(PyObject *state, PyObject *const *args, Py_ssize_t count) {
  /* With hooks, an ArgumentError may come after the launch, which must not be repeated. */
  if (has_hooks || !count) return 0;
  for (int name = FOR_DEVICE; name <= FOR_EVERY_DEVICE; name++) {
    const int is_replaced = PySequence_Contains(PyTuple_GetItem(state, REGISTERED), PyTuple_GetItem(state, name));
    if (is_replaced) return is_replaced < 0 ? -1 : 0;
  }
  PyObject *keys = PyObject_CallFunctionObjArgs(PyTuple_GetItem(state, IDENTIFY), args[0], NULL);
  int answer = keys ? PySequence_Contains(PyTuple_GetItem(state, USUAL_KEYS), keys) : -1;
  Py_XDECREF(keys);
  for (Py_ssize_t i = 1; answer > 0 && i < count; i++) {
    if (!PyObject_TypeCheck(args[i], (PyTypeObject *)PyTuple_GetItem(state, TENSOR))) continue;
    PyObject *requires_grad = PyObject_GetAttr(args[i], names.requires_grad);
    answer = requires_grad ? requires_grad == Py_False : -1;
    Py_XDECREF(requires_grad);
  }
  return answer;
}

static PyObject *enter(PyObject *state, PyObject *const *args, Py_ssize_t count, PyObject *keywords) {
  const int usual = is_usual(state, args, count);
  if (usual < 0) return NULL;
  if (usual) {
    PyObject *kernel = PyTuple_GetItem(state, KERNEL);
    PyObject *result = ((Launcher *)kernel)->vectorcall(kernel, args + 1, (size_t)count - 1, keywords);
    if (result || !PyErr_ExceptionMatches(ArgumentError)) return result;
    PyErr_Clear();
  }
  const Py_ssize_t keyword_count = keywords ? PyTuple_Size(keywords) : 0;
  PyObject *positional = PyTuple_New(count), *by_name = keyword_count ? PyDict_New() : NULL;
  int failed = !positional || (keyword_count && !by_name);
  for (Py_ssize_t i = 0; !failed && i < count; i++) PyTuple_SetItem(positional, i, Py_NewRef(args[i]));
  for (Py_ssize_t i = 0; !failed && i < keyword_count; i++) {
    failed = PyDict_SetItem(by_name, PyTuple_GetItem(keywords, i), args[count + i]);
  }
  PyObject *result = failed ? NULL : PyObject_Call(PyTuple_GetItem(state, OTHERWISE), positional, by_name);
  Py_XDECREF(positional);
  Py_XDECREF(by_name);
  return result;
}

PyObject *operator_entry(PyObject *self, PyObject *state) {
  static PyMethodDef definition = {"enter", METHOD(enter), METH_FASTCALL | METH_KEYWORDS, NULL};
  PyObject *any, *launcher_type = PyObject_GetAttrString(self, "Launcher");
  const int is_right = launcher_type && PyArg_ParseTuple(state, "O!OO!OOOUU", launcher_type, &any, &any, &PyType_Type,
                                                         &any, &any, &any, &any, &any, &any);
  Py_XDECREF(launcher_type);
  return is_right ? PyCFunction_NewEx(&definition, state, NULL) : NULL;
}
