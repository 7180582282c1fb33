// Matrix products on the calling thread.
#pragma once

#include "shardroute/Runtime/Device/Device.h"

namespace shardroute::runtime::cpu {

/// Fails in a build without OpenBLAS.
Result<Buffer> reserveProductScratch();

/// Any number of threads may call this at once, each with a scratch of its own. It allocates
/// nothing.
void multiply(const ProductParams &params, const void *left, const void *right, void *result,
              void *scratch);

} // namespace shardroute::runtime::cpu
