// Reports which instruction sets this CPU runs. Built without ISA flags, so it imports anywhere.
#include <Python.h>

namespace {

// 0 for baseline, 1 for x86-64-v3, 2 for x86-64-v4.
PyObject* highest_level(PyObject*, PyObject*) {
  long level = 0;
#if defined(__x86_64__)
  const bool v3 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                  __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2");
  const bool v4 = v3 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                  __builtin_cpu_supports("avx512cd") && __builtin_cpu_supports("avx512dq") &&
                  __builtin_cpu_supports("avx512vl");
  level = v3 + v4;
#endif
  return PyLong_FromLong(level);
}

PyMethodDef methods[] = {{"highest_level", highest_level, METH_NOARGS, nullptr}, {}};
PyModuleDef definition = {
    PyModuleDef_HEAD_INIT, "probe", nullptr, 0, methods, nullptr, nullptr, nullptr, nullptr};

}  // namespace

PyMODINIT_FUNC PyInit_probe() { return PyModuleDef_Init(&definition); }
