// Checks on the tensors that callers bring. They allocate only to report a failure.
#pragma once

#include "shardroute/Executable.h"

#include <cstddef>

namespace shardroute::runtime {

int64_t byteSize(const TensorInfo &info);

inline std::byte *dataOf(const DLTensor &tensor) {
  return tensor.data ? static_cast<std::byte *>(tensor.data) + tensor.byte_offset : nullptr;
}

/// Requires a contiguous, aligned tensor of the wanted type and shape on `device`. `role` and
/// `number` name it in the message, as in "argument 2".
Status checkTensor(const char *role, size_t number, const DLTensor &tensor,
                   const TensorInfo &wanted, DLDevice device);

} // namespace shardroute::runtime
