// The seam for memory and kernels.
#pragma once

#include "shardroute/Runtime/BagParams.h"
#include "shardroute/Runtime/BucketParams.h"
#include "shardroute/Runtime/Device/Launch.h"
#include "shardroute/Runtime/JaggedParams.h"
#include "shardroute/Runtime/ProductParams.h"
#include "shardroute/Status.h"

#include <dlpack/dlpack.h>

#include <cstddef>
#include <functional>
#include <memory>
#include <span>

namespace shardroute::runtime {

namespace cpu {
struct Kernels;
} // namespace cpu

/// Every allocation, and every buffer within a workspace, starts at a multiple of this.
inline constexpr int64_t bufferAlignment = 256;

constexpr int64_t alignBuffer(int64_t bytes) {
  return (bytes + bufferAlignment - 1) / bufferAlignment * bufferAlignment;
}

/// Device memory. Any thread may drop it, and it is freed once the work issued so far is done. It
/// may outlive its device.
using Buffer = std::unique_ptr<std::byte, std::function<void(std::byte *)>>;

/// The scratch memory that kernels need on a kind of device. The compiler plans it, so it follows
/// from the parameters alone, and is known in builds that lack that device.
int64_t scratchBytes(DLDeviceType device, const SortParams &params);
int64_t scratchBytes(DLDeviceType device, const AccumulateParams &params);
int64_t scratchBytes(DLDeviceType device, const BucketParams &params);
int64_t scratchBytes(DLDeviceType device, const JaggedParams &params);
int64_t scratchBytes(DLDeviceType device, const UnpoolParams &params);
/// For a list with room for this many requests.
int64_t scratchBytes(DLDeviceType device, const ExpandParams &params, int64_t requests);

/// Issues recorded kernels and exchanges again, on the same memory. It must not outlive the device
/// or the communicators that it uses.
using Graph = std::function<void()>;

/// Host memory that a device fills while the host goes on.
class Readback {
public:
  virtual ~Readback() = default;

  /// Fills all of it from device memory, after all earlier kernels. Allocates nothing.
  virtual void start(const void *from) = 0;
  /// Never waits; `Communicator::await` does.
  virtual Result<bool> hasArrived() const = 0;
  virtual const std::byte *data() const = 0;
};

/// One rank's memory and kernels. Kernels run in the order they are issued, and may run after the
/// call returns. They allocate nothing and do not wait. Pointers name device memory, are aligned
/// to their element type, and do not overlap; see the parameters for what each kernel computes.
class Device {
public:
  virtual ~Device() = default;

  virtual DLDevice location() const = 0;
  /// The first failure of the device itself. It never clears.
  virtual Status status() const = 0;
  /// Null unless the host can read the device's memory. Such a device packs buckets.
  virtual const cpu::Kernels *hostKernels() const { return nullptr; }

  virtual Result<Buffer> allocate(int64_t bytes) = 0;
  /// Copies from or to host memory, after all earlier kernels, and returns when it is done.
  virtual Status upload(void *to, const void *host, int64_t bytes) = 0;
  virtual Status download(void *host, const void *from, int64_t bytes) = 0;
  virtual Result<std::unique_ptr<Readback>> makeReadback(int64_t bytes) = 0;

  virtual void copy(const CopyParams &params, void *to, const void *from) = 0;
  virtual void fill(const FillParams &params, void *to) = 0;

  /// `bounds` is host memory, and need not cover the whole table. `owners` may be null.
  virtual void route(const RouteParams &params, std::span<const int64_t> bounds, const void *index,
                     void *requests, int32_t *owners, RouteFaults *faults) = 0;
  virtual void check(const CheckParams &params, const RouteFaults *faults, Fault *status) = 0;

  virtual void take(const RowsParams &params, const void *table, const void *slots, void *list) = 0;
  /// The inverse of `take` with `perEntry`, under which no two entries share a place.
  virtual void put(const RowsParams &params, const void *list, const void *slots, void *table) = 0;

  /// `scratch` starts at a multiple of `bufferAlignment`. An `order` serves only the kind of device
  /// that sorted it.
  virtual void sort(const SortParams &params, const void *slots, void *order, void *scratch) = 0;
  virtual void accumulate(const AccumulateParams &params, const void *list, ReceivedUnits received,
                          const void *order, void *table, void *scratch) = 0;
  virtual void reduce(const ReduceParams &params, const void *terms, void *result) = 0;

  /// Must have succeeded before `multiply`. It may allocate and wait.
  virtual Status prepareProducts() = 0;
  virtual void multiply(const ProductParams &params, const void *left, const void *right,
                        void *result) = 0;

  /// `rowBounds` covers the whole table. Both bounds are host memory.
  virtual void bucket(const BucketParams &params, std::span<const int64_t> rowBounds,
                      std::span<const int64_t> roomBounds, const void *index, BucketOutputs outputs,
                      void *scratch) = 0;
  virtual void checkCapacity(const CapacityParams &params, const int64_t *needed, int64_t *peak,
                             Fault *status) = 0;
  virtual void merge(const MergeParams &params, const void *table, const void *fetched,
                     const void *places, void *list) = 0;
  virtual void split(const SplitParams &params, const void *places, void *own, void *remote) = 0;
  /// `bounds` are those of the requests, and `roomBounds` those of the units, which are sure to
  /// fit. Both are host memory.
  virtual void expand(const ExpandParams &params, std::span<const int64_t> bounds,
                      std::span<const int64_t> roomBounds, const void *requests,
                      ExpandOutputs outputs, void *scratch) = 0;
  /// Sums like `accumulate`, with a row for each request, and writes each sum to the request's
  /// `units` within `output`. A sum starts from the identity, which for floats is -0.0, so that of
  /// a request which the order does not name changes nothing. Other units are not written.
  virtual void subtotal(const AccumulateParams &params, const void *list, const void *order,
                        const void *units, void *output, void *scratch) = 0;

  /// Fills each owner's bucket with as many of its ids as fit. Like `check`, it counts as passed or
  /// records a fault, twice: for the lengths, and for the capacity. After bad lengths, all bags are
  /// empty. `featureBounds` is host memory.
  virtual void packBags(const JaggedParams &params, std::span<const int64_t> featureBounds,
                        JaggedInputs inputs, JaggedBuckets outgoing, Fault *status,
                        void *scratch) = 0;
  /// Makes one check. `rowBounds` is host memory, and has those of the own features with
  /// `stacksRows`.
  virtual void regroupBags(const JaggedParams &params, std::span<const int64_t> rowBounds,
                           JaggedBuckets incoming, JaggedOutputs outputs, Fault *status,
                           void *scratch) = 0;
  /// `scratch` is one word.
  virtual void checkBags(const CheckBagsParams &params, BagInputs inputs, int64_t *scratch,
                         Fault *status) = 0;
  virtual void bagEntries(const BagEntriesParams &params, BagInputs inputs, void *positions,
                          int64_t *counts) = 0;
  virtual void pool(const PoolParams &params, const void *table, BagInputs inputs,
                    void *pooled) = 0;
  virtual void unpool(const UnpoolParams &params, const void *list, BagInputs inputs, void *table,
                      std::byte *scratch) = 0;

  // For devices on which generated code cannot touch elements itself.

  /// Makes the kernels of a PTX text ready to launch. It may allocate and wait.
  virtual Result<LoadedKernels> load(const LoadParams & /*params*/, const char * /*ptx*/) {
    return Status(StatusCode::Unavailable, "this device cannot load PTX");
  }
  /// `arguments` is host memory, with each argument in the low bytes of a word.
  virtual void launch(const LaunchParams & /*params*/, const LoadedKernels & /*kernels*/,
                      const int64_t * /*arguments*/) {}

  // For devices that have a stream. The defaults suit one that runs its kernels at once.

  /// These enclose the work of one `Plan::run`, in which nothing may allocate or wait.
  virtual void beginCall() {}
  virtual void endCall() {}
  /// Whether work is being recorded into a graph instead of run, so that it cannot be waited for.
  virtual bool isCapturing() const { return false; }
  /// Gives `token` to the graph that is being captured. Any thread may drop it, once that graph and
  /// all that were made from it are gone and their launches have ended.
  virtual void tieToCapture(const std::shared_ptr<const void> & /*token*/) {}
  /// Whether plans should `capture` their call.
  virtual bool prefersGraphs() const { return false; }
  /// Records the work that `issue` issues, without running it. All ranks must capture the same
  /// exchanges, and launch the graphs from one capture together.
  virtual Result<Graph> capture(const std::function<void()> & /*issue*/) {
    return Status(StatusCode::Unavailable, "this device has no graphs");
  }
};

enum class CpuKernels : uint8_t { Fastest, Portable };

/// Runs each kernel at once, on the calling thread.
std::unique_ptr<Device> makeCpuDevice(CpuKernels kernels = CpuKernels::Fastest);

} // namespace shardroute::runtime
