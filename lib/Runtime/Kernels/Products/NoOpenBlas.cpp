// For a build without OpenBLAS, in which `prepare` refuses a program that would multiply.

#include "Kernels/Products/OpenBlas.h"

namespace shardroute::runtime::cpu {

Result<Buffer> reserveProductScratch() {
  return Status(
      StatusCode::Unavailable,
      "the program multiplies matrices on the CPU, but the runtime was built without OpenBLAS");
}

void multiply(const ProductParams &, const void *, const void *, void *, void *) {}

} // namespace shardroute::runtime::cpu
