// Takes the place of CUDA/CublasLibrary.cpp. Matrices are stored by columns.

#include "CudaModel/Model/Memory.h"
#include "CudaModel/Model/Streams.h"
#include "Kernels/Products/CublasLibrary.h"

// NOLINTNEXTLINE(readability-identifier-naming): cuBLAS's handle points to a struct of this name.
struct cublasContext {
  int gpu;
  cudaStream_t stream = nullptr;
  void *workspace = nullptr;
  size_t workspaceBytes = 0;
};

namespace cudamodel {
namespace {

cublasStatus_t create(cublasHandle_t *handle) {
  ApiCall call("cublasCreate");
  call.forbidDuringRun();
  forbidDuringCapture(call);
  // It allocates as `cudaMalloc` does.
  synchronizePeers(call, thisThread().gpu);
  *handle = new cublasContext{thisThread().gpu};
  ++machine().liveResources;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t destroy(cublasHandle_t handle) {
  ApiCall call("cublasDestroy");
  call.forbidDuringRun();
  forbidDuringCapture(call);
  synchronizeGpu(call, handle->gpu);
  synchronizePeers(call, handle->gpu);
  delete handle;
  --machine().liveResources;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t setStream(cublasHandle_t handle, cudaStream_t stream) {
  *handle = {handle->gpu, stream};
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t setWorkspace(cublasHandle_t handle, void *workspace, size_t bytes) {
  *handle = {handle->gpu, handle->stream, workspace, bytes};
  return CUBLAS_STATUS_SUCCESS;
}

template <typename T>
struct Matrices {
  T *data;
  bool transposed;
  int64_t rows, columns, leading, stride;

  bool isValid() const { return leading >= std::max<int64_t>(1, transposed ? columns : rows); }

  T &at(int64_t batch, int64_t row, int64_t column) const {
    return data[batch * stride + (transposed ? row * leading + column : column * leading + row)];
  }

  Matrices inStorage(int gpu, int64_t batches) const {
    Matrices stored = *this;
    const size_t count = &at(batches - 1, rows - 1, columns - 1) - data + 1;
    stored.data =
        reinterpret_cast<T *>(storageOf("a cuBLAS product", gpu, data, count * sizeof(T)));
    return stored;
  }
};

template <typename T>
void compute(T alpha, Matrices<const T> a, Matrices<const T> b, T beta, Matrices<T> c,
             int64_t batches) {
  for (int64_t batch = 0; batch < batches; ++batch) {
    for (int64_t column = 0; column < c.columns; ++column) {
      for (int64_t row = 0; row < c.rows; ++row) {
        // Wide, since cuBLAS sums in tiles, whose error is far below that of a sum one by one.
        double sum = 0;
        for (int64_t k = 0; k < a.columns; ++k)
          sum += static_cast<double>(a.at(batch, row, k)) * b.at(batch, k, column);
        T &result = c.at(batch, row, column);
        result = static_cast<T>(beta == 0 ? alpha * sum : alpha * sum + beta * result);
      }
    }
  }
}

template <typename T>
cublasStatus_t multiply(cublasHandle_t handle, cublasOperation_t aOp, cublasOperation_t bOp, int m,
                        int n, int k, const T *alpha, const T *aData, int lda, long long aStride,
                        const T *bData, int ldb, long long bStride, const T *beta, T *cData,
                        int ldc, long long cStride, int batches) {
  ApiCall call("a cuBLAS product");
  const Matrices<const T> a{aData, aOp != CUBLAS_OP_N, m, k, lda, aStride};
  const Matrices<const T> b{bData, bOp != CUBLAS_OP_N, k, n, ldb, bStride};
  const Matrices<T> c{cData, false, m, n, ldc, cStride};
  if (std::min({m, n, k, batches}) < 1 || !a.isValid() || !b.isValid() || !c.isValid())
    return CUBLAS_STATUS_INVALID_VALUE;
  if (handle->gpu != thisThread().gpu)
    fault(call.name(), " with a handle of GPU ", handle->gpu, ", but the current device is ",
          thisThread().gpu);
  if (!handle->workspace)
    fault(call.name(), " without a workspace, for which cuBLAS would allocate");
  enqueue(call, handle->stream, {[=, settings = *handle, alpha = *alpha, beta = *beta](int gpu) {
            storageOf("cuBLAS's workspace", gpu, settings.workspace, settings.workspaceBytes);
            compute(alpha, a.inStorage(gpu, batches), b.inStorage(gpu, batches), beta,
                    c.inStorage(gpu, batches), batches);
          }});
  return CUBLAS_STATUS_SUCCESS;
}

const char *describe(cublasStatus_t) { return "an unsupported value or parameter was passed"; }

} // namespace
} // namespace cudamodel

namespace shardroute::runtime::cuda {

Result<CublasLibrary> loadCublas() {
  using namespace cudamodel;
  return CublasLibrary{create,          destroy,          setStream, setWorkspace,
                       multiply<float>, multiply<double>, describe};
}

} // namespace shardroute::runtime::cuda
