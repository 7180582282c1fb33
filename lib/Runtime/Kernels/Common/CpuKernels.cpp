#include "Kernels/Common/CpuKernels.h"
#include "Kernels/Common/Cpu.h"

namespace shardroute::runtime::cpu::SHARDROUTE_ISA {
namespace {

class IsaKernels final : public Kernels {
public:
  using Kernels::Kernels;

#define GET_CPU_OVERRIDES
#include "shardroute/Runtime/Generated.inc"

private:
  /// These need peer memory, without which no program that has them is prepared.
  template <typename... Arguments>
  static void lacks(const Arguments &.../*arguments*/) {}
};

} // namespace

Kernels *makeKernels(std::unique_ptr<ProductKernels> &products) { return new IsaKernels(products); }

} // namespace shardroute::runtime::cpu::SHARDROUTE_ISA
