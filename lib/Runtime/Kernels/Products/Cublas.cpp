#include "Kernels/Products/Cublas.h"

#include "Kernels/Products/CublasLibrary.h"
#include "shardroute/Core/Errors.h"

namespace shardroute::runtime::cuda {
namespace {

/// What NVIDIA recommends from Hopper on.
constexpr int64_t workspaceBytes = int64_t{32} << 20;

Status checked(const CublasLibrary &library, cublasStatus_t code, const char *what) {
  return code == CUBLAS_STATUS_SUCCESS ? Status()
                                       : aborted(what, " failed: ", library.describe(code));
}

/// cuBLAS reads by columns, so it sees every matrix transposed, and is asked for C' = B'A'.
template <typename T, typename Gemm>
cublasStatus_t multiplyAs(Gemm gemm, cublasHandle_t handle, const ProductParams &params,
                          const void *left, const void *right, void *result) {
  auto narrow = [](int64_t value) { return static_cast<int>(value); };
  auto flagOf = [](const MatrixLayout &of) { return of.transposed ? CUBLAS_OP_T : CUBLAS_OP_N; };
  const T alpha = 1, beta = params.fresh ? 0 : 1;
  return gemm(handle, flagOf(params.right), flagOf(params.left), narrow(params.columns),
              narrow(params.rows), narrow(params.depth), &alpha, static_cast<const T *>(right),
              narrow(params.right.lineStride), params.right.batchStride,
              static_cast<const T *>(left), narrow(params.left.lineStride), params.left.batchStride,
              &beta, static_cast<T *>(result), narrow(params.result.lineStride),
              params.result.batchStride, narrow(params.batches));
}

} // namespace

Cublas::Cublas(const CublasLibrary &library, std::shared_ptr<Stream> stream, Buffer workspace)
    : library_(std::make_unique<CublasLibrary>(library)), stream_(std::move(stream)),
      workspace_(std::move(workspace)) {}

// The default math mode stays, in which f32 is never narrowed to TF32.
Result<std::unique_ptr<Cublas>> Cublas::create(Device &device, std::shared_ptr<Stream> stream) {
  SHARDROUTE_TRY_VALUE(library, loadCublas());
  SHARDROUTE_TRY_VALUE(workspace, device.allocate(workspaceBytes));
  OnGpu current(stream->gpu());
  std::unique_ptr<Cublas> made(new Cublas(library, std::move(stream), std::move(workspace)));
  SHARDROUTE_TRY(checked(library, library.create(&made->handle_), "cublasCreate"));
  SHARDROUTE_TRY(made->bindStream());
  return made;
}

Status Cublas::bindStream() {
  bound_ = stream_->forKernels();
  // In this order, since setting the stream resets the workspace.
  SHARDROUTE_TRY(checked(*library_, library_->setStream(handle_, bound_), "cublasSetStream"));
  return checked(*library_, library_->setWorkspace(handle_, workspace_.get(), workspaceBytes),
                 "cublasSetWorkspace");
}

Cublas::~Cublas() {
  OnGpu current(stream_->gpu());
  OutsideCapture relaxed;
  if (handle_)
    library_->destroy(handle_);
}

void Cublas::multiply(const ProductParams &params, const void *left, const void *right,
                      void *result) {
  OnGpu current(stream_->gpu());
  if (bound_ != stream_->forKernels())
    stream_->fail(bindStream());
  if (!stream_->takesWork())
    return;
  cublasStatus_t code =
      params.type == ElementType::F32
          ? multiplyAs<float>(library_->multiplyF32, handle_, params, left, right, result)
          : multiplyAs<double>(library_->multiplyF64, handle_, params, left, right, result);
  stream_->fail(checked(*library_, code, "cublasGemmStridedBatched"));
}

} // namespace shardroute::runtime::cuda
