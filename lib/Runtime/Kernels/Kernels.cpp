#include "Device/CPU/CpuDevice.h"
#include "Kernels/Common/CpuKernels.h"

namespace shardroute::runtime {

Kernels::Kernels(std::unique_ptr<ProductKernels> &products) : products_(std::move(products)) {}

Kernels::~Kernels() = default;

std::unique_ptr<Device> makeCpuDevice([[maybe_unused]] CpuKernels kernels) {
  auto *make = cpu::portable::makeKernels;
#ifdef __x86_64__
  if (kernels == CpuKernels::Fastest && __builtin_cpu_supports("avx2") &&
      __builtin_cpu_supports("f16c"))
    make = cpu::avx2::makeKernels;
#endif
  std::unique_ptr<ProductKernels> products = cpu::makeProductKernels();
  std::unique_ptr<Device> device = makeBareCpuDevice();
  device->setKernels(std::shared_ptr<Kernels>(make(products)));
  return device;
}

} // namespace shardroute::runtime
