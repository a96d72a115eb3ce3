// The module that says which builds of the core this CPU can run. It is the only code that runs
// before that is known, and uses the C API to stay small.
#include <Python.h>

#if defined(__x86_64__)
#include <cpuid.h>
#endif

namespace {

// The names of the usable instruction sets, best first.
const char* supported() {
#if defined(__x86_64__)
  const auto has = [](unsigned flags, unsigned wanted) { return (flags & wanted) == wanted; };
  unsigned a = 0, b = 0, c = 0, d = 0;
  if (!__get_cpuid(1, &a, &b, &c, &d) || !has(c, bit_OSXSAVE | bit_AVX | bit_FMA))
    return "baseline";
  unsigned saved_registers = 0;  // by the operating system
  asm("xgetbv" : "=a"(saved_registers), "=d"(d) : "c"(0));
  if (!__get_cpuid_count(7, 0, &a, &b, &c, &d) || !has(b, bit_AVX2) || !has(saved_registers, 0x6))
    return "baseline";
  if (has(b, bit_AVX512F | bit_AVX512DQ | bit_AVX512BW | bit_AVX512VL) &&
      has(saved_registers, 0xe6))
    return "avx512 avx2 baseline";
  return "avx2 baseline";
#elif defined(__aarch64__)
  return "neon";
#else
  return "baseline";
#endif
}

PyModuleDef definition = {
    PyModuleDef_HEAD_INIT, "_cpu", nullptr, 0, nullptr, nullptr, nullptr, nullptr, nullptr};

}  // namespace

PyMODINIT_FUNC PyInit__cpu() {
  PyObject* module = PyModule_Create(&definition);
  if (module && PyModule_AddStringConstant(module, "SUPPORTED", supported()) != 0) Py_CLEAR(module);
  return module;
}
