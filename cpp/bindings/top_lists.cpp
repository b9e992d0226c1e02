#include "bindings/top_lists.hpp"

LRCORE_BINDINGS(module) { def(module, "top_products", top_products); }
