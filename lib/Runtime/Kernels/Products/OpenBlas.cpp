// On the runtime's own copy of OpenBLAS; see cmake/UseOpenBLAS.cmake.

#include "Kernels/Common/CpuKernels.h"

#include "shardroute/Core/Errors.h"

#include <cblas.h>
#include <sys/mman.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <string_view>
#include <utility>

namespace shardroute::runtime::cpu {
namespace {

/// OpenBLAS goes by the model of the CPU, and gives one that is newer than itself kernels from
/// before AVX. So we go by the features.
const char *kernelFamily() {
#if defined(__x86_64__)
  __builtin_cpu_init();
  if (__builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw") &&
      __builtin_cpu_supports("avx512dq"))
    return "SkylakeX";
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
    return __builtin_cpu_is("amd") ? "Zen" : "Haswell";
#endif
  return nullptr;
}

/// The largest buffer in which OpenBLAS packs matrices, on any architecture. It touches only as
/// much as a product needs.
constexpr size_t packingBytes = size_t{256} << 20;

/// The scratch of the product that this thread is computing.
thread_local struct {
  void *memory;
  bool isFree;
} scratchOfThread;

CBLAS_TRANSPOSE flagOf(bool transposed) { return transposed ? CblasTrans : CblasNoTrans; }

/// How much of a product's long dimension to take at once, given the two others. For AVX-512,
/// OpenBLAS has kernels that pack nothing, but uses them only up to a million multiplications. On a
/// tall matrix with few columns they are a third faster.
blasint stepAlong(blasint extent, int64_t others) {
  static const bool hasSmallKernels =
      kernelFamily() && kernelFamily() == std::string_view("SkylakeX");
  const int64_t step = 1'000'000 / others / 64 * 64;
  return hasSmallKernels && step >= 128 ? static_cast<blasint>(step) : extent;
}

template <typename T, auto Gemm, auto Gemv>
void multiplyAs(const ProductParams &params, const void *left, const void *right, void *result) {
  auto narrow = [](int64_t value) { return static_cast<blasint>(value); };
  const blasint m = narrow(params.rows), n = narrow(params.columns), k = narrow(params.depth);
  const blasint lda = narrow(params.left.lineStride), ldb = narrow(params.right.lineStride),
                ldc = narrow(params.result.lineStride);
  const bool aT = params.left.transposed, bT = params.right.transposed;
  const T beta = params.fresh ? 0 : 1;
  for (int64_t batch = 0; batch < params.batches; ++batch) {
    const T *a = static_cast<const T *>(left) + batch * params.left.batchStride;
    const T *b = static_cast<const T *>(right) + batch * params.right.batchStride;
    T *c = static_cast<T *>(result) + batch * params.result.batchStride;
    // A general product would first pack the matrix, which takes longer than using it once.
    if (n == 1)
      Gemv(CblasRowMajor, flagOf(aT), aT ? k : m, aT ? m : k, 1, a, lda, b, bT ? 1 : ldb, beta, c,
           ldc);
    else if (m == 1)
      Gemv(CblasRowMajor, flagOf(!bT), bT ? n : k, bT ? k : n, 1, b, ldb, a, aT ? lda : 1, beta, c,
           1);
    else if (bT)
      Gemm(CblasRowMajor, flagOf(aT), CblasTrans, m, n, k, 1, a, lda, b, ldb, beta, c, ldc);
    else if (aT)
      for (int64_t done = 0, step = stepAlong(k, int64_t{m} * n); done < k; done += step)
        Gemm(CblasRowMajor, CblasTrans, CblasNoTrans, m, n, narrow(std::min(step, k - done)), 1,
             a + done * lda, lda, b + done * ldb, ldb, done == 0 ? beta : 1, c, ldc);
    else
      for (int64_t done = 0, step = stepAlong(m, int64_t{n} * k); done < m; done += step)
        Gemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, narrow(std::min(step, m - done)), n, k, 1,
             a + done * lda, lda, b, ldb, beta, c + done * ldc, ldc);
  }
}

} // namespace

// What OpenBLAS gets in place of getenv, malloc, free, and its own pool of buffers. That pool would
// allocate during a call, and end the process if there were too many callers.
extern "C" {

const char *shardroute_openblas_getenv(const char *name) {
  if (std::string_view(name) == "OPENBLAS_CORETYPE")
    return kernelFamily();
  return std::string_view(name) == "OPENBLAS_NUM_THREADS" ? "1" : nullptr;
}

void *shardroute_openblas_malloc(size_t bytes) {
  const bool lends = bytes <= packingBytes && std::exchange(scratchOfThread.isFree, false);
  return lends ? scratchOfThread.memory : std::malloc(bytes);
}

void *shardroute_openblas_buffer(int /*processor*/) {
  return shardroute_openblas_malloc(packingBytes);
}

void shardroute_openblas_free(void *memory) {
  if (memory && memory == scratchOfThread.memory)
    scratchOfThread.isFree = true;
  else
    std::free(memory);
}

void shardroute_openblas_release(void *buffer) { shardroute_openblas_free(buffer); }

} // extern "C"

namespace {

/// Any number of threads may multiply at once, each with one of these.
class OpenBlas final : public ProductKernels {
public:
  Status prepare() override {
    if (packing)
      return {};
    void *memory = mmap(nullptr, packingBytes, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED)
      return {StatusCode::OutOfMemory,
              concat("cannot reserve ", packingBytes,
                     " bytes of address space for matrix products: ", std::strerror(errno))};
    packing = Buffer(static_cast<std::byte *>(memory),
                     [](std::byte *data) { munmap(data, packingBytes); });
    return {};
  }

  void multiply(const ProductParams &params, const void *left, const void *right,
                void *result) override {
    scratchOfThread = {packing.get(), true};
    if (params.type == ElementType::F32)
      multiplyAs<float, cblas_sgemm, cblas_sgemv>(params, left, right, result);
    else
      multiplyAs<double, cblas_dgemm, cblas_dgemv>(params, left, right, result);
    scratchOfThread = {};
  }

private:
  Buffer packing;
};

} // namespace

std::unique_ptr<ProductKernels> makeProductKernels() { return std::make_unique<OpenBlas>(); }

} // namespace shardroute::runtime::cpu
