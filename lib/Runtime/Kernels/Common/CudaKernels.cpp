#include "Kernels/Common/CudaKernels.h"
#include "Device/CUDA/CudaDevice.h"
#include "shardroute/Core/Errors.h"

namespace shardroute::runtime::cuda {
namespace {

class StreamKernels final : public Kernels {
public:
  StreamKernels(std::unique_ptr<ProductKernels> &products, std::shared_ptr<Stream> stream)
      : Kernels(products), stream(std::move(stream)) {}

#define GET_CUDA_OVERRIDES
#include "shardroute/Runtime/Generated.inc"

private:
  template <typename Kernel, typename... Arguments>
  void enqueue(const char *name, Kernel kernel, const Arguments &...arguments) {
    stream->enqueue(name, [&](cudaStream_t handle) { return kernel(handle, arguments...); });
  }

  /// The compiler gives a GPU no program that gets here.
  template <typename Outcome, typename... Arguments>
  Outcome lacks(const char *name, const Arguments &.../*arguments*/) {
    stream->fail(aborted("the kernel ", name, " does not run on CUDA"));
    return Outcome();
  }

  std::shared_ptr<Stream> stream;
};

} // namespace

void giveKernels(CudaDevice &device) {
  std::unique_ptr<ProductKernels> products = makeProductKernels(device);
  device.setKernels(std::make_shared<StreamKernels>(products, device.stream()));
}

} // namespace shardroute::runtime::cuda
