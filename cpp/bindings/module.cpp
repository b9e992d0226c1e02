// The extension module: process-wide set-up, then every topic's bindings.
#include <Eigen/src/Core/util/Macros.h>

#include "bindings/binding.hpp"
#include "lrcore/core/blas.hpp"
#include "lrcore/core/parallel.hpp"

namespace py = pybind11;
using namespace lrcore;

PYBIND11_MODULE(LRCORE_MODULE, module) {
  interrupt_hook = [] {
    const py::gil_scoped_acquire gil;
    if (PyErr_CheckSignals() != 0) throw py::error_already_set();
  };
  module.def("load_blas", [](const py::function& capsule_of) {
    const auto find = [&](const std::string& name) {
      return capsule_of(name).cast<py::capsule>().get_pointer();
    };
    blas::load_routines<float>(find);
    blas::load_routines<double>(find);
  });
  module.def("thread_limit", [] { return thread_limit; });
  module.def("set_thread_limit", [](int limit) { thread_limit = limit; });
  module.def("default_threads", default_threads);
  module.def("release_threads", release_threads);
  module.def("versions", [] {
    const py::str eigen =
        py::str("{}.{}.{}").format(EIGEN_WORLD_VERSION, EIGEN_MAJOR_VERSION, EIGEN_MINOR_VERSION);
    return py::dict(py::arg("compiler") = __VERSION__, py::arg("eigen") = eigen,
                    py::arg("openmp") = _OPENMP);
  });
  for (const auto bind_topic : bindings::topics()) bind_topic(module);
}
