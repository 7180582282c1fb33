// For a build without OpenBLAS, in which `prepare` refuses a program that would multiply.

#include "Kernels/Common/CpuKernels.h"

namespace shardroute::runtime::cpu {

std::unique_ptr<ProductKernels> makeProductKernels() {
  struct NoProducts final : ProductKernels {
    Status prepare() override {
      return {
          StatusCode::Unavailable,
          "the program multiplies matrices on the CPU, but the runtime was built without OpenBLAS"};
    }
    void multiply(const ProductParams &, const void *, const void *, void *) override {}
  };
  return std::make_unique<NoProducts>();
}

} // namespace shardroute::runtime::cpu
