#include "Plan/TensorChecks.h"

#include "shardroute/Core/Errors.h"
#include "shardroute/Core/Layout.h"

#include <algorithm>

namespace shardroute::runtime {
namespace {

bool isContiguous(const DLTensor &tensor) {
  int64_t stride = 1;
  for (int dim = tensor.ndim; tensor.strides && dim-- > 0; stride *= tensor.shape[dim])
    if (tensor.shape[dim] != 1 && tensor.strides[dim] != stride)
      return false;
  return true;
}

} // namespace

int64_t byteSize(const TensorInfo &info) {
  return info.present ? product(info.shape) * (info.dtype.bits / 8) : 0;
}

bool overlap(const void *a, int64_t aBytes, const void *b, int64_t bBytes) {
  auto aBegin = reinterpret_cast<uintptr_t>(a), bBegin = reinterpret_cast<uintptr_t>(b);
  return aBytes > 0 && bBytes > 0 && aBegin < bBegin + bBytes && bBegin < aBegin + aBytes;
}

Status checkTensor(const char *role, size_t number, const DLTensor &tensor,
                   const TensorInfo &wanted, DLDevice device) {
  auto refuse = [&](const auto &...parts) { return invalidArgument(role, " ", number, parts...); };
  if (!wanted.present)
    return {};
  if (sameType(tensor.dtype, {}))
    return refuse(" is missing, but this rank must bring ", toString(wanted.dtype),
                  listToString(wanted.shape));
  if (!sameType(tensor.dtype, wanted.dtype))
    return refuse(" has type ", toString(tensor.dtype), ", but the program wants ",
                  toString(wanted.dtype));
  if (tensor.ndim < 0 || (tensor.ndim > 0 && !tensor.shape))
    return refuse(" has ", tensor.ndim, " dimensions and no shape, but the program wants ",
                  listToString(wanted.shape));
  std::span<const int64_t> shape(tensor.shape, tensor.ndim);
  if (!std::ranges::equal(shape, wanted.shape))
    return refuse(" has shape ", listToString(shape), ", but the program was compiled for ",
                  listToString(wanted.shape));
  if (product(shape) == 0)
    return {};

  if (tensor.device.device_type != device.device_type ||
      (device.device_type != kDLCPU && tensor.device.device_id != device.device_id))
    return refuse(" is on DLPack device (", tensor.device.device_type, ", ",
                  tensor.device.device_id, "), but this rank runs on (", device.device_type, ", ",
                  device.device_id, ")");
  if (!isContiguous(tensor))
    return refuse(" has strides ", listToString({tensor.strides, shape.size()}), " for shape ",
                  listToString(shape), ", but must be contiguous in row-major order");
  if (!tensor.data)
    return refuse(" has a null data pointer, but holds ", product(shape), " elements");
  if (reinterpret_cast<uintptr_t>(dataOf(tensor)) % (wanted.dtype.bits / 8) != 0)
    return refuse(" starts at address ", static_cast<void *>(dataOf(tensor)),
                  ", but must be aligned to ", wanted.dtype.bits / 8, " bytes");
  return {};
}

} // namespace shardroute::runtime
