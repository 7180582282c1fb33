// A stable sort of slots by row, on only the bits that a row can have.

#include "Kernels/Common/Slots.cuh"
#include "Kernels/Common/StableSort.h"
#include "Kernels/Sums/Scratch.h"

namespace shardroute::runtime::cuda {
namespace {

__global__ void pairRowsWithEntries(SortParams params, const void *__restrict__ slots,
                                    void *__restrict__ rows, void *__restrict__ entries) {
  const int64_t entry = threadNumber();
  if (entry >= params.count)
    return;
  const int64_t slot = loadInteger(slots, params.slotBytes, entry);
  storeInteger(rows, params.slotBytes, entry, rowOfSlot(slot, params.rows, params.wrap));
  storeInteger(entries, params.slotBytes, entry, entry);
}

} // namespace

cudaError_t sort(cudaStream_t stream, const SortParams &params, const void *slots, void *order,
                 void *scratch) {
  if (params.count == 0)
    return cudaSuccess;
  const SortScratch layout(params);
  auto *memory = static_cast<std::byte *>(scratch);
  std::byte *rows = memory + layout.rows, *entries = memory + layout.entries,
            *work = memory + layout.work;
  SHARDROUTE_TRY_CUDA(
      launch(stream, params.count, pairRowsWithEntries, params, slots, rows, entries));

  void *sortedEntries = static_cast<std::byte *>(order) + params.count * params.slotBytes;
  auto workBytes = static_cast<size_t>(layout.workBytes);
  return stableSort(
      stream,
      {params.count, params.slotBytes, keyBitsOf(params.rows), rows, entries, order, sortedEntries},
      work, workBytes);
}

} // namespace shardroute::runtime::cuda
