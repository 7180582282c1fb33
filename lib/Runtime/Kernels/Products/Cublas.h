// Matrix products on a stream.
#pragma once

#include "Device/CUDA/Stream.h"
#include "shardroute/Runtime/Device/Device.h"

struct cublasContext;

namespace shardroute::runtime::cuda {

struct CublasLibrary;

/// A handle with a workspace of its own, so that a product allocates nothing and can be captured.
class Cublas {
public:
  static Result<std::unique_ptr<Cublas>> create(Device &device, std::shared_ptr<Stream> stream);
  Cublas(const Cublas &) = delete;
  Cublas &operator=(const Cublas &) = delete;
  ~Cublas();

  /// A failure goes to the stream.
  void multiply(const ProductParams &params, const void *left, const void *right, void *result);

private:
  Cublas(const CublasLibrary &library, std::shared_ptr<Stream> stream, Buffer workspace);
  Status bindStream();

  std::unique_ptr<const CublasLibrary> library_;
  std::shared_ptr<Stream> stream_;
  Buffer workspace_;
  cublasContext *handle_ = nullptr;
  cudaStream_t bound_ = nullptr;
};

} // namespace shardroute::runtime::cuda
