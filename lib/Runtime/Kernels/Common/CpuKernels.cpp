#include "Kernels/Common/Cpu.h"

namespace shardroute::runtime::cpu::SHARDROUTE_ISA {

const Kernels kernels = {route,    take,         put,           sort,  accumulate,
                         reduce,   bucket,       takeFromParts, split, expand,
                         subtotal, findBagFault, bagEntries,    pool,  listEntries};

} // namespace shardroute::runtime::cpu::SHARDROUTE_ISA
