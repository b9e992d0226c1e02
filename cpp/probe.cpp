// Reports which instruction sets this CPU runs. Built without ISA flags, so it imports anywhere.
#include <Python.h>

#if defined(__x86_64__)
#include <cpuid.h>
#endif

namespace {

// 0 for baseline, 1 for x86-64-v3, 2 for x86-64-v4.
PyObject* highest_level(PyObject*, PyObject*) {
  long level = 0;
#if defined(__x86_64__)
  // The level is all of these, and an emulator may offer any subset. The builtins also ask whether
  // the system saves the wide registers, but older compilers know few names.
  const auto has = [](unsigned leaf, unsigned bits) {
    unsigned eax, ebx, ecx = 0, edx;
    return __get_cpuid(leaf, &eax, &ebx, &ecx, &edx) && (ecx & bits) == bits;
  };
  const bool v3 = has(1, bit_SSE3 | bit_SSSE3 | bit_SSE4_1 | bit_SSE4_2 | bit_POPCNT |
                             bit_CMPXCHG16B | bit_MOVBE | bit_F16C) &&
                  has(0x80000001, bit_LAHF_LM | bit_LZCNT) && __builtin_cpu_supports("avx2") &&
                  __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi") &&
                  __builtin_cpu_supports("bmi2");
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
