#include "Device/CUDA/CudaDevice.h"

#include "Device/CUDA/PinnedMemory.h"
#include "Kernels/Bags/Scratch.h"
#include "Kernels/Common/CudaKernels.h"
#include "Kernels/Sums/Scratch.h"
#include "shardroute/Core/Errors.h"

#include <algorithm>
#include <array>

namespace shardroute::runtime::cuda {
namespace {

/// The memory is pinned, since a copy to any other kind holds up the host.
class PinnedReadback final : public Readback {
public:
  PinnedReadback(std::shared_ptr<Stream> stream, PinnedMemory memory, int64_t bytes)
      : stream(std::move(stream)), memory(std::move(memory)), bytes(bytes) {}
  PinnedReadback(const PinnedReadback &) = delete;
  PinnedReadback &operator=(const PinnedReadback &) = delete;

  ~PinnedReadback() override {
    OnGpu current(stream->gpu());
    if (arrival)
      cudaEventDestroy(arrival);
  }

  Status makeEvent() {
    OnGpu current(stream->gpu());
    OutsideCapture relaxed;
    return checked(cudaEventCreateWithFlags(&arrival, cudaEventDisableTiming), "cudaEventCreate");
  }

  void start(const void *from) override {
    stream->enqueue("cudaMemcpyAsync", [&](cudaStream_t handle) {
      return cudaMemcpyAsync(memory.get(), from, bytes, cudaMemcpyDeviceToHost, handle);
    });
    stream->enqueue("cudaEventRecord",
                    [&](cudaStream_t handle) { return cudaEventRecord(arrival, handle); });
  }

  Result<bool> hasArrived() const override { return stream->isDone(cudaEventQuery(arrival)); }
  const std::byte *data() const override { return static_cast<const std::byte *>(memory.get()); }

private:
  std::shared_ptr<Stream> stream;
  PinnedMemory memory;
  int64_t bytes;
  cudaEvent_t arrival = nullptr;
};

} // namespace

Result<Buffer> CudaDevice::allocate(int64_t bytes) {
  const int64_t taken = std::max<int64_t>(bytes, 1);
  const bool awaitsRelease = stream_->doChoresIfIdle();
  Result<void *> memory = allocator_->allocate(taken);
  if (memory.status().code() == StatusCode::OutOfMemory && awaitsRelease && !isCapturing()) {
    // The watchdog bounds this.
    OutsideCapture relaxed;
    stream_->enqueue("cudaStreamSynchronize", cudaStreamSynchronize);
    stream_->doChoresIfIdle();
    memory = allocator_->allocate(taken);
  }
  if (const Status &refusal = memory.status(); refusal.code() == StatusCode::OutOfMemory)
    return Status(refusal.code(),
                  concat("cannot allocate ", bytes, " bytes on GPU ", stream_->gpu(),
                         refusal.message().empty() ? "" : ": ", refusal.message()));
  stream_->fail(memory.status());
  if (!memory.ok())
    return status();
  return Buffer(static_cast<std::byte *>(*memory),
                [stream = stream_, allocator = allocator_](std::byte *data) {
                  stream->afterWork([allocator, data] { allocator->release(data); });
                });
}

Status CudaDevice::copyAndWait(void *to, const void *from, int64_t bytes, cudaMemcpyKind kind) {
  if (isCapturing())
    return invalidArgument("a copy from or to the host waits for the stream, but the stream is "
                           "being captured");
  OutsideCapture relaxed;
  if (bytes > 0)
    stream_->enqueue("cudaMemcpyAsync", [&](cudaStream_t stream) {
      return cudaMemcpyAsync(to, from, bytes, kind, stream);
    });
  stream_->enqueue("cudaStreamSynchronize", cudaStreamSynchronize);
  return status();
}

Status CudaDevice::upload(void *to, const void *host, int64_t bytes) {
  return copyAndWait(to, host, bytes, cudaMemcpyHostToDevice);
}

Status CudaDevice::download(void *host, const void *from, int64_t bytes) {
  return copyAndWait(host, from, bytes, cudaMemcpyDeviceToHost);
}

Result<std::unique_ptr<Readback>> CudaDevice::makeReadback(int64_t bytes) {
  SHARDROUTE_TRY_VALUE(memory, allocatePinned(stream_->gpu(), bytes));
  auto readback = std::make_unique<PinnedReadback>(stream_, std::move(memory), bytes);
  SHARDROUTE_TRY(readback->makeEvent());
  return {std::move(readback)};
}

void CudaDevice::copy(const CopyParams &params, void *to, const void *from) {
  enqueue("copy", cuda::copy, params, to, from);
}

void CudaDevice::fill(const FillParams &params, void *to) {
  enqueue("fill", cuda::fill, params, to);
}

void CudaDevice::route(const RouteParams &params, std::span<const int64_t> bounds,
                       const void *index, void *requests, int32_t *owners, RouteFaults *faults) {
  enqueue("route", cuda::route, params, bounds, index, requests, owners, faults);
}

void CudaDevice::check(const CheckParams &params, const RouteFaults *faults, Fault *status) {
  enqueue("check", cuda::check, params, faults, status);
}

void CudaDevice::take(const RowsParams &params, const void *table, const void *slots, void *list) {
  enqueue("take", cuda::take, params, table, slots, list);
}

void CudaDevice::put(const RowsParams &params, const void *list, const void *slots, void *table) {
  enqueue("put", cuda::put, params, list, slots, table);
}

template <typename Query>
void CudaDevice::requireWork(const char *name, int64_t count, int64_t planned, Query query) {
  if (count == 0)
    return;
  size_t needed = 0;
  stream_->enqueue(name, [&](cudaStream_t) { return query(needed); });
  if (needed > static_cast<size_t>(planned))
    stream_->fail(aborted("CUB needs ", needed, " bytes to ", name, " ", count, " slots, but only ",
                          planned, " were planned"));
}

void CudaDevice::sort(const SortParams &params, const void *slots, void *order, void *scratch) {
  requireWork("sort", params.count, SortScratch(params).workBytes,
              [&](size_t &bytes) { return sortWorkBytes(params, bytes); });
  enqueue("sort", cuda::sort, params, slots, order, scratch);
}

void CudaDevice::accumulate(const AccumulateParams &params, const void *list,
                            ReceivedUnits received, const void *order, void *table, void *scratch) {
  enqueue("accumulate", cuda::accumulate, params, list, received, order, table, scratch);
}

void CudaDevice::reduce(const ReduceParams &params, const void *terms, void *result) {
  enqueue("reduce", cuda::reduce, params, terms, result);
}

Status CudaDevice::prepareProducts() {
  if (cublas_)
    return {};
  OutsideCapture relaxed;
  SHARDROUTE_TRY_VALUE(made, Cublas::create(*this, stream_));
  cublas_ = std::move(made);
  return {};
}

void CudaDevice::multiply(const ProductParams &params, const void *left, const void *right,
                          void *result) {
  cublas_->multiply(params, left, right, result);
}

void CudaDevice::bucket(const BucketParams &params, std::span<const int64_t> rowBounds,
                        std::span<const int64_t> roomBounds, const void *index,
                        BucketOutputs outputs, void *scratch) {
  requireWork("bucket", params.route.count, BucketScratch(params).workBytes,
              [&](size_t &bytes) { return bucketWorkBytes(params, bytes); });
  enqueue("bucket", cuda::bucket, params, rowBounds, roomBounds, index, outputs, scratch);
}

void CudaDevice::checkCapacity(const CapacityParams &params, const int64_t *needed, int64_t *peak,
                               Fault *status) {
  enqueue("checkCapacity", cuda::checkCapacity, params, needed, peak, status);
}

void CudaDevice::packBags(const JaggedParams &params, std::span<const int64_t> featureBounds,
                          JaggedInputs inputs, JaggedBuckets outgoing, Fault *status,
                          void *scratch) {
  const int64_t count = params.bags() + 1;
  requireWork("pack", count, JaggedScratch(params).workBytes,
              [&](size_t &bytes) { return expandWorkBytes(count, bytes); });
  enqueue("packBags", cuda::packBags, params, featureBounds, inputs, outgoing, status, scratch);
}

void CudaDevice::regroupBags(const JaggedParams &params, std::span<const int64_t> rowBounds,
                             JaggedBuckets incoming, JaggedOutputs outputs, Fault *status,
                             void *scratch) {
  enqueue("regroupBags", cuda::regroupBags, params, rowBounds, incoming, outputs, status, scratch);
}

void CudaDevice::merge(const MergeParams &params, const void *table, const void *fetched,
                       const void *places, void *list) {
  enqueue("merge", cuda::merge, params, table, fetched, places, list);
}

void CudaDevice::split(const SplitParams &params, const void *places, void *own, void *remote) {
  enqueue("split", cuda::split, params, places, own, remote);
}

void CudaDevice::expand(const ExpandParams &params, std::span<const int64_t> bounds,
                        std::span<const int64_t> roomBounds, const void *requests,
                        ExpandOutputs outputs, void *scratch) {
  const int64_t count = bounds.back();
  requireWork("expand", count, ExpandScratch(count).workBytes,
              [&](size_t &bytes) { return expandWorkBytes(count, bytes); });
  enqueue("expand", cuda::expand, params, bounds, roomBounds, requests, outputs, scratch);
}

void CudaDevice::subtotal(const AccumulateParams &params, const void *list, const void *order,
                          const void *units, void *output, void *scratch) {
  enqueue("subtotal", cuda::subtotal, params, list, order, units, output, scratch);
}

void CudaDevice::checkBags(const CheckBagsParams &params, BagInputs inputs, int64_t *scratch,
                           Fault *status) {
  enqueue("checkBags", cuda::checkBags, params, inputs, scratch, status);
}

void CudaDevice::bagEntries(const BagEntriesParams &params, BagInputs inputs, void *positions,
                            int64_t *counts) {
  enqueue("bagEntries", cuda::bagEntries, params, inputs, positions, counts);
}

void CudaDevice::pool(const PoolParams &params, const void *table, BagInputs inputs, void *pooled) {
  enqueue("pool", cuda::pool, params, table, inputs, pooled);
}

void CudaDevice::unpool(const UnpoolParams &params, const void *list, BagInputs inputs, void *table,
                        std::byte *scratch) {
  const UnpoolLayout layout(kDLCUDA, params);
  std::byte *rows = scratch + layout.slots, *bags = scratch + layout.bags;
  std::byte *order = scratch + layout.order, *counts = scratch + layout.scales;
  enqueue("unpool", listEntries, params.pool, inputs, layout.sort.slotBytes, rows, bags, counts);
  sort(layout.sort, rows, order, scratch + layout.work);
  enqueue("unpool", sumBags, params.pool, layout.sum, BagTerms{list, bags, inputs.weights, counts},
          order, table, scratch + layout.work);
}

Result<LoadedKernels> CudaDevice::load(const LoadParams &params, const char *ptx) {
  OnGpu current(stream_->gpu());
  cudaLibrary_t library = nullptr;
  SHARDROUTE_TRY(
      checked(cudaLibraryLoadData(&library, ptx, nullptr, nullptr, 0, nullptr, nullptr, 0),
              "loading the program's PTX, which needs sm_80 or later,"));
  LoadedKernels loaded;
  loaded.owner.reset(library, [gpu = stream_->gpu()](cudaLibrary_t handle) {
    OnGpu owner(gpu);
    OutsideCapture relaxed;
    cudaLibraryUnload(handle);
  });
  for (int64_t number = 0; number < params.kernels; ++number) {
    cudaKernel_t kernel = nullptr;
    SHARDROUTE_TRY(checked(cudaLibraryGetKernel(&kernel, library, kernelName(number).c_str()),
                           "cudaLibraryGetKernel"));
    // This brings the kernel onto the GPU, which its first launch would do within a `run`.
    cudaFuncAttributes attributes{};
    SHARDROUTE_TRY(checked(cudaFuncGetAttributes(&attributes, kernel), "cudaFuncGetAttributes"));
    loaded.handles.push_back(kernel);
  }
  return loaded;
}

void CudaDevice::launch(const LaunchParams &params, const LoadedKernels &kernels,
                        const int64_t *arguments) {
  std::array<void *, maxKernelArguments> places;
  for (int64_t number = 0; number < params.arguments; ++number)
    places[number] = const_cast<int64_t *>(arguments + number);
  stream_->enqueue("cudaLaunchKernel", [&](cudaStream_t stream) {
    return cudaLaunchKernel(kernels.handles[params.kernel], static_cast<unsigned>(params.blocks),
                            static_cast<unsigned>(params.blockThreads), places.data(), 0, stream);
  });
}

Result<Graph> CudaDevice::capture(const std::function<void()> &issue) {
  cudaStream_t captured = stream_->handle();
  if (captured == nullptr || captured == cudaStreamLegacy)
    return invalidArgument("captureGraphs needs a stream that can be captured, but the world is on "
                           "the legacy default stream");
  OnGpu current(stream_->gpu());
  // Thread-local, so that other ranks of this process may go on allocating.
  SHARDROUTE_TRY(checked(cudaStreamBeginCapture(captured, cudaStreamCaptureModeThreadLocal),
                         "cudaStreamBeginCapture"));
  issue();
  cudaGraph_t recorded = nullptr;
  stream_->fail(checked(cudaStreamEndCapture(captured, &recorded), "cudaStreamEndCapture"));
  cudaGraphExec_t handle = nullptr;
  stream_->enqueue("cudaGraphInstantiate",
                   [&](cudaStream_t) { return cudaGraphInstantiate(&handle, recorded, 0); });
  if (recorded)
    cudaGraphDestroy(recorded);
  SHARDROUTE_TRY(status());

  std::shared_ptr<CUgraphExec_st> executable(handle, cudaGraphExecDestroy);
  // The first launch would otherwise do this, within a `run`.
  stream_->enqueue("cudaGraphUpload",
                   [&](cudaStream_t stream) { return cudaGraphUpload(handle, stream); });
  return Graph([this, executable] {
    stream_->enqueue("cudaGraphLaunch", [&](cudaStream_t stream) {
      return cudaGraphLaunch(executable.get(), stream);
    });
  });
}

} // namespace shardroute::runtime::cuda
