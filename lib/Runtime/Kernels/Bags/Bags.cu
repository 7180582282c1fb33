// The kernels that read only the index of some bags.

#include "Kernels/Bags/Bags.cuh"

namespace shardroute::runtime::cuda {
namespace {

/// What a check goes through, in the order in which faults count: the bounds, then the entries.
struct Suspects {
  explicit Suspects(const BagsParams &params)
      : bounds(params.bounds == BagsParams::Bounds::Rows
                   ? 0
                   : params.count +
                         (params.bounds == BagsParams::Bounds::Offsets) * params.indexRows),
        all(bounds + params.entries) {}

  int64_t bounds, all;
};

/// Fills in what is wrong with a suspect, if anything is.
__device__ bool isAtFault(const Bags &bags, Suspects suspects, int64_t suspect, Fault &fault) {
  const BagsParams &params = bags.params;
  if (suspect >= suspects.bounds) {
    const int64_t entry = suspect - suspects.bounds;
    fault = {0, 0, bags.position(entry), params.extent, 0, FaultKind::Position};
    return bags.isAsked(fault.position) && bags.rowOf(entry, 0, params.extent) < 0 &&
           bags.bagOf(entry) >= 0;
  }
  const int64_t bound = bags.bound(suspect);
  const bool isLength = params.bounds == BagsParams::Bounds::Lengths;
  fault = {0, 0, bound, params.rowEntries, 0, isLength ? FaultKind::Length : FaultKind::Offset};
  if (bound < 0 || bound > fault.extent)
    return true;
  if (isLength || suspect % (bags.rowBags() + 1) == 0)
    return false;
  fault = {0, 0, bound, bags.bound(suspect - 1), 0, FaultKind::DecreasingOffset};
  return bound < fault.extent;
}

/// Leaves in `mark` the distance of the first suspect at fault from the end, which is never zero.
__global__ void markBagFault(BagsParams params, Suspects suspects, const void *__restrict__ index,
                             const void *__restrict__ bounds, unsigned long long *mark) {
  Fault fault;
  if (threadNumber() < suspects.all &&
      isAtFault({params, index, bounds}, suspects, threadNumber(), fault))
    atomicMax(mark, static_cast<unsigned long long>(suspects.all - threadNumber()));
}

__global__ void recordBagFault(CheckBagsParams params, Suspects suspects, const void *index,
                               const void *bounds, const int64_t *mark, Fault *status) {
  if (threadNumber() != 0 || status->site != 0)
    return;
  if (*mark == 0) {
    ++status->checksPassed;
    return;
  }
  Fault fault;
  isAtFault({params.bags, index, bounds}, suspects, suspects.all - *mark, fault);
  fault.checksPassed = status->checksPassed;
  fault.site = params.site;
  *status = fault;
}

/// Has a thread for each entry, and then one for each bag.
__global__ void listPositions(BagEntriesParams params, const void *__restrict__ index,
                              const void *__restrict__ bounds, void *__restrict__ positions,
                              int64_t *__restrict__ counts) {
  const Bags bags{params.bags, index, bounds};
  const int64_t entry = threadNumber(), bag = entry - params.bags.entries;
  if (bag < 0) {
    const int64_t home = bags.bagOf(entry),
                  row = home < 0 ? -1 : bags.rowOf(entry, 0, params.bags.extent);
    storeInteger(positions, params.positionBytes, entry, row >= 0 && params.givesBags ? home : row);
  } else if (bag < params.bags.count) {
    counts[bag] = bags.askedOf(bag);
  }
}

/// Likewise, but bags are counted only for a mean.
__global__ void listOwnEntries(PoolParams params, int64_t slotBytes, const void *__restrict__ index,
                               const void *__restrict__ bounds, void *__restrict__ rows,
                               void *__restrict__ bagsOfEntries, int64_t *__restrict__ counts) {
  const Bags bags{params.bags, index, bounds};
  const int64_t entry = threadNumber(), bag = entry - params.bags.entries;
  if (bag < 0) {
    const int64_t home = bags.bagOf(entry);
    storeInteger(bagsOfEntries, slotBytes, entry, home);
    storeInteger(rows, slotBytes, entry,
                 home < 0 ? -1 : bags.rowOf(entry, params.firstRow, params.rows));
  } else if (bag < params.bags.count && params.pooling == Pooling::Mean) {
    counts[bag] = bags.askedOf(bag);
  }
}

} // namespace

cudaError_t checkBags(cudaStream_t stream, const CheckBagsParams &params, BagInputs inputs,
                      int64_t *scratch, Fault *status) {
  int64_t *mark = scratch;
  const Suspects suspects(params.bags);
  SHARDROUTE_TRY_CUDA(cudaMemsetAsync(mark, 0, sizeof(*mark), stream));
  SHARDROUTE_TRY_CUDA(launch(stream, suspects.all, markBagFault, params.bags, suspects,
                             inputs.index, inputs.bounds, static_cast<void *>(mark)));
  return launch(stream, 1, recordBagFault, params, suspects, inputs.index, inputs.bounds, mark,
                status);
}

cudaError_t bagEntries(cudaStream_t stream, const BagEntriesParams &params, BagInputs inputs,
                       void *positions, int64_t *counts) {
  return launch(stream, params.bags.entries + params.bags.count, listPositions, params,
                inputs.index, inputs.bounds, positions, counts);
}

cudaError_t listEntries(cudaStream_t stream, const PoolParams &params, BagInputs inputs,
                        int64_t slotBytes, void *rows, void *bags, void *counts) {
  return launch(stream, params.bags.entries + params.bags.count, listOwnEntries, params, slotBytes,
                inputs.index, inputs.bounds, rows, bags, counts);
}

} // namespace shardroute::runtime::cuda
