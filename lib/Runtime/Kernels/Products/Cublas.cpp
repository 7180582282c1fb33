// Matrix products on a stream.

#include "Device/CUDA/CudaDevice.h"
#include "Kernels/Common/CudaKernels.h"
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

/// A handle with a workspace of its own, so that a product allocates nothing and can be captured.
/// Its math mode is the default, in which f32 is never narrowed to TF32.
class Cublas final : public ProductKernels {
public:
  explicit Cublas(CudaDevice &device) : device(device), stream(device.stream()) {}
  Cublas(const Cublas &) = delete;
  Cublas &operator=(const Cublas &) = delete;

  ~Cublas() override {
    if (!handle)
      return;
    OnGpu current(stream->gpu());
    OutsideCapture relaxed;
    library.destroy(handle);
  }

  Status prepare() override {
    if (handle)
      return {};
    OutsideCapture relaxed;
    SHARDROUTE_TRY_VALUE(loaded, loadCublas());
    SHARDROUTE_TRY_VALUE(memory, device.allocate(workspaceBytes));
    OnGpu current(stream->gpu());
    cublasHandle_t made = nullptr;
    SHARDROUTE_TRY(checked(loaded, loaded.create(&made), "cublasCreate"));
    library = loaded;
    workspace = std::move(memory);
    handle = made;
    return bindStream();
  }

  /// A failure goes to the stream.
  void multiply(const ProductParams &params, const void *left, const void *right,
                void *result) override {
    OnGpu current(stream->gpu());
    if (bound != stream->forKernels())
      stream->fail(bindStream());
    if (!stream->takesWork())
      return;
    cublasStatus_t code =
        params.type == ElementType::F32
            ? multiplyAs<float>(library.multiplyF32, handle, params, left, right, result)
            : multiplyAs<double>(library.multiplyF64, handle, params, left, right, result);
    stream->fail(checked(library, code, "cublasGemmStridedBatched"));
  }

private:
  Status bindStream() {
    // In this order, since setting the stream resets the workspace.
    SHARDROUTE_TRY(
        checked(library, library.setStream(handle, stream->forKernels()), "cublasSetStream"));
    SHARDROUTE_TRY(checked(library, library.setWorkspace(handle, workspace.get(), workspaceBytes),
                           "cublasSetWorkspace"));
    bound = stream->forKernels();
    return {};
  }

  CudaDevice &device;
  std::shared_ptr<Stream> stream;
  CublasLibrary library{};
  Buffer workspace;
  cublasHandle_t handle = nullptr;
  std::optional<cudaStream_t> bound;
};

} // namespace

std::unique_ptr<ProductKernels> makeProductKernels(CudaDevice &device) {
  return std::make_unique<Cublas>(device);
}

} // namespace shardroute::runtime::cuda
