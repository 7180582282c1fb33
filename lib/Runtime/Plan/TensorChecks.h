// Checks on the tensors that callers bring. They allocate only to report a failure.
#pragma once

#include "shardroute/Executable.h"

#include <cstddef>

namespace shardroute::runtime {

/// Zero for a tensor that is absent.
int64_t byteSize(const TensorInfo &info);

bool overlap(const void *a, int64_t aBytes, const void *b, int64_t bBytes);

inline std::byte *dataOf(const DLTensor &tensor) {
  return tensor.data ? static_cast<std::byte *>(tensor.data) + tensor.byte_offset : nullptr;
}

/// Requires a contiguous, aligned tensor of the wanted type and shape on `device`, unless that is
/// absent. `role` and `number` name it in the message, as in "argument 2".
Status checkTensor(const char *role, size_t number, const DLTensor &tensor,
                   const TensorInfo &wanted, DLDevice device);

} // namespace shardroute::runtime
