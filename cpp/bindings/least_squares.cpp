#include "bindings/row_system.hpp"

LRCORE_BINDINGS(module) { def(module, "solve_rows", solve_rows); }
