#include "bindings/binding.hpp"
#include "lrcore/impute/mixture.hpp"

LRCORE_BINDINGS(module) { def(module, "mixture_expectations", mixture::expectations); }
