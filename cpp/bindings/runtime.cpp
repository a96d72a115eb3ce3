#include "base/errors.hpp"
#include "bindings/common.hpp"
#include "runtime/build.hpp"

namespace linfast::bindings {
namespace {

PyObject* data_fault = nullptr;

void translate(std::exception_ptr thrown) {
  try {
    if (thrown) std::rethrow_exception(thrown);
  } catch (const DataError& error) {
    static constexpr const char* kNames[] = {"missing", "infinite", "negative_weight", "too_large",
                                             "too_small"};
    py::set_error(data_fault,
                  py::make_tuple(kNames[static_cast<int>(error.fault)], error.row, error.column));
  }
}

}  // namespace

void raise_pending_signal() {
  const py::gil_scoped_acquire locked;
  if (PyErr_CheckSignals() != 0) throw py::error_already_set();
}

void bind_runtime(py::module_& module) {
  // Pickles name this module, and may be loaded on a CPU that needs another build of it.
  module.attr("__name__") = "linfast._core";
  data_fault = py::exception<DataError>(module, "DataFault").release().ptr();
  py::register_local_exception_translator(translate);
  module.attr("VERSION") = LINFAST_VERSION;
  module.attr("ISA") = instruction_set();
  module.attr("EIGEN_VERSION") = eigen_version();
  module.def("default_threads", default_threads);
  module.def("limit_threads", limit_threads);
  module.def("limit_this_thread", limit_this_thread);
}

}  // namespace linfast::bindings

// threadpoolctl recognises the library by this symbol.
extern "C" PYBIND11_EXPORT int linfast_default_threads() { return linfast::default_threads(); }
