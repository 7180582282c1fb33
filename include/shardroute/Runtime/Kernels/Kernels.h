// The kernels of a device, by family. Each family has a folder in lib/Runtime/Kernels, whose .td
// file says what they compute.
//
// A kernel allocates nothing and does not wait. Pointers name device memory, are aligned to their
// element type, and do not overlap. Scratch memory starts at a multiple of `bufferAlignment`.
#pragma once

#include "shardroute/Runtime/Device/Device.h"
#include "shardroute/Runtime/Kernels/Arguments.h"

#include <span>

namespace shardroute::runtime {

#define GET_KERNEL_FAMILIES
#include "shardroute/Runtime/Generated.inc"

/// This family is a library's, and so has a state.
class ProductKernels {
public:
  virtual ~ProductKernels() = default;
  /// Must have succeeded before `multiply`. It may allocate and wait.
  virtual Status prepare() = 0;
  virtual void multiply(const ProductParams &params, const void *left, const void *right,
                        void *result) = 0;
};

class Kernels : public KernelFamilies {
public:
  /// Takes them over.
  explicit Kernels(std::unique_ptr<ProductKernels> &products);
  virtual ~Kernels();

  ProductKernels &products() { return *products_; }

private:
  std::unique_ptr<ProductKernels> products_;
};

/// The scratch memory that kernels need on a kind of device. The compiler plans it, so it follows
/// from the parameters alone, and is known in builds that lack that device.
int64_t scratchBytes(DLDeviceType device, const SortParams &params);
int64_t scratchBytes(DLDeviceType device, const AccumulateParams &params);
int64_t scratchBytes(DLDeviceType device, const ArgsortParams &params);
int64_t scratchBytes(DLDeviceType device, const CumsumParams &params);
int64_t scratchBytes(DLDeviceType device, const BucketParams &params);
int64_t scratchBytes(DLDeviceType device, const JaggedParams &params);
int64_t scratchBytes(DLDeviceType device, const UnpoolParams &params);
/// Zero where `pool` serves as well as `poolLong`.
int64_t scratchBytes(DLDeviceType device, const PoolParams &params);
/// For a list with room for this many requests.
int64_t scratchBytes(DLDeviceType device, const ExpandParams &params, int64_t requests);

enum class CpuKernels : uint8_t { Fastest, Portable };

std::unique_ptr<Device> makeCpuDevice(CpuKernels kernels = CpuKernels::Fastest);

} // namespace shardroute::runtime
