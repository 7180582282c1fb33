// shardroute._cuda: worlds of GPUs.

#include "Handles.h"

// NOLINTNEXTLINE(misc-use-anonymous-namespace, performance-unnecessary-value-param): the macro's.
NB_MODULE(_cuda, module) { shardroute::python::bindCudaWorlds(module); }
