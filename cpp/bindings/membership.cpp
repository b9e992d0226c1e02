#include "lrcore/ratings/membership.hpp"

#include "bindings/binding.hpp"

LRCORE_BINDINGS(module) { def(module, "flag_stored", flag_stored); }
