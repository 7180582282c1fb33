#include "CPU/Kernels/Common.h"

namespace shardroute::runtime::cpu::SHARDROUTE_ISA {

const Kernels kernels = {route, take, put, sort, accumulate, reduce};

} // namespace shardroute::runtime::cpu::SHARDROUTE_ISA
