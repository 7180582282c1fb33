// A `Device` on the CUDA runtime.
#pragma once

#include "Device/CUDA/Stream.h"
#include "Kernels/Products/Cublas.h"
#include "shardroute/Runtime/Device/Device.h"
#include "shardroute/Runtime/World/Processes.h"

#include <memory>
#include <optional>

namespace shardroute::runtime::cuda {

class CudaDevice final : public Device {
public:
  CudaDevice(std::shared_ptr<Stream> stream, std::shared_ptr<GpuAllocator> allocator,
             bool prefersGraphs)
      : stream_(std::move(stream)), allocator_(std::move(allocator)),
        prefersGraphs_(prefersGraphs) {}

  const std::shared_ptr<Stream> &stream() const { return stream_; }
  void useAllocator(std::shared_ptr<GpuAllocator> allocator) { allocator_ = std::move(allocator); }

  DLDevice location() const override { return {kDLCUDA, stream_->gpu()}; }
  Status status() const override { return stream_->status(); }

  Result<Buffer> allocate(int64_t bytes) override;
  Status upload(void *to, const void *host, int64_t bytes) override;
  Status download(void *host, const void *from, int64_t bytes) override;
  Result<std::unique_ptr<Readback>> makeReadback(int64_t bytes) override;

  void copy(const CopyParams &params, void *to, const void *from) override;
  void fill(const FillParams &params, void *to) override;
  void route(const RouteParams &params, std::span<const int64_t> bounds, const void *index,
             void *requests, int32_t *owners, RouteFaults *faults) override;
  void check(const CheckParams &params, const RouteFaults *faults, Fault *status) override;
  void take(const RowsParams &params, const void *table, const void *slots, void *list) override;
  void put(const RowsParams &params, const void *list, const void *slots, void *table) override;
  void sort(const SortParams &params, const void *slots, void *order, void *scratch) override;
  void accumulate(const AccumulateParams &params, const void *list, ReceivedUnits received,
                  const void *order, void *table, void *scratch) override;
  void reduce(const ReduceParams &params, const void *terms, void *result) override;
  Status prepareProducts() override;
  void multiply(const ProductParams &params, const void *left, const void *right,
                void *result) override;
  void bucket(const BucketParams &params, std::span<const int64_t> rowBounds,
              std::span<const int64_t> roomBounds, const void *index, BucketOutputs outputs,
              void *scratch) override;
  void checkCapacity(const CapacityParams &params, const int64_t *needed, int64_t *peak,
                     Fault *status) override;
  void packBags(const JaggedParams &params, std::span<const int64_t> featureBounds,
                JaggedInputs inputs, JaggedBuckets outgoing, Fault *status, void *scratch) override;
  void regroupBags(const JaggedParams &params, std::span<const int64_t> rowBounds,
                   JaggedBuckets incoming, JaggedOutputs outputs, Fault *status,
                   void *scratch) override;
  void merge(const MergeParams &params, const void *table, const void *fetched, const void *places,
             void *list) override;
  void split(const SplitParams &params, const void *places, void *own, void *remote) override;
  void expand(const ExpandParams &params, std::span<const int64_t> bounds,
              std::span<const int64_t> roomBounds, const void *requests, ExpandOutputs outputs,
              void *scratch) override;
  void subtotal(const AccumulateParams &params, const void *list, const void *order,
                const void *units, void *output, void *scratch) override;
  void checkBags(const CheckBagsParams &params, BagInputs inputs, int64_t *scratch,
                 Fault *status) override;
  void bagEntries(const BagEntriesParams &params, BagInputs inputs, void *positions,
                  int64_t *counts) override;
  void pool(const PoolParams &params, const void *table, BagInputs inputs, void *pooled) override;
  void unpool(const UnpoolParams &params, const void *list, BagInputs inputs, void *table,
              std::byte *scratch) override;

  Result<LoadedKernels> load(const LoadParams &params, const char *ptx) override;
  void launch(const LaunchParams &params, const LoadedKernels &kernels,
              const int64_t *arguments) override;

  void beginCall() override { call_.emplace(stream_->gpu()); }
  void endCall() override { call_.reset(); }
  bool isCapturing() const override { return stream_->isCapturing(); }
  void tieToCapture(const std::shared_ptr<const void> &token) override {
    stream_->tieToCapture(token);
  }
  bool prefersGraphs() const override { return prefersGraphs_; }
  Result<Graph> capture(const std::function<void()> &issue) override;

private:
  /// Changes the current device once for all the kernels of a call.
  struct Call {
    explicit Call(int gpu) : current(gpu) {}
    OnGpu current;
    Range range{runRangeName};
  };

  template <typename Kernel, typename... Args>
  void enqueue(const char *name, Kernel kernel, const Args &...args) {
    stream_->enqueue(name, [&](cudaStream_t stream) { return kernel(stream, args...); });
  }
  /// Fails the stream if CUB, asked through `query`, needs more for `count` slots than was planned.
  template <typename Query>
  void requireWork(const char *name, int64_t count, int64_t planned, Query query);
  Status copyAndWait(void *to, const void *from, int64_t bytes, cudaMemcpyKind kind);

  std::shared_ptr<Stream> stream_;
  std::shared_ptr<GpuAllocator> allocator_;
  bool prefersGraphs_;
  std::optional<Call> call_;
  std::unique_ptr<Cublas> cublas_;
};

} // namespace shardroute::runtime::cuda
