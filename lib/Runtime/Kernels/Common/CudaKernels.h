// The GPU's kernels. Each function enqueues on `stream`, whose device must be current, and does
// nothing else. See `Device` for the arguments.
#pragma once

#include "shardroute/Runtime/BagParams.h"
#include "shardroute/Runtime/BucketParams.h"
#include "shardroute/Runtime/JaggedParams.h"

#include <cuda_runtime_api.h>

#include <cstddef>
#include <span>

namespace shardroute::runtime::cuda {

cudaError_t copy(cudaStream_t stream, const CopyParams &params, void *to, const void *from);
cudaError_t fill(cudaStream_t stream, const FillParams &params, void *to);

cudaError_t route(cudaStream_t stream, const RouteParams &params, std::span<const int64_t> bounds,
                  const void *index, void *requests, int32_t *owners, RouteFaults *faults);
cudaError_t check(cudaStream_t stream, const CheckParams &params, const RouteFaults *faults,
                  Fault *status);

cudaError_t take(cudaStream_t stream, const RowsParams &params, const void *table,
                 const void *slots, void *list);
cudaError_t put(cudaStream_t stream, const RowsParams &params, const void *list, const void *slots,
                void *table);

/// What CUB asks for on this GPU, which must not exceed `SortScratch::workBytes`.
cudaError_t sortWorkBytes(const SortParams &params, size_t &bytes);
/// Every row after the last live one is -1, which `accumulate` relies on.
cudaError_t sort(cudaStream_t stream, const SortParams &params, const void *slots, void *order,
                 void *scratch);
cudaError_t accumulate(cudaStream_t stream, const AccumulateParams &params, const void *list,
                       ReceivedUnits received, const void *order, void *table, void *scratch);
cudaError_t reduce(cudaStream_t stream, const ReduceParams &params, const void *terms,
                   void *result);

/// As `sortWorkBytes`, for `BucketScratch` and `ExpandScratch`.
cudaError_t bucketWorkBytes(const BucketParams &params, size_t &bytes);
cudaError_t expandWorkBytes(int64_t requests, size_t &bytes);

cudaError_t bucket(cudaStream_t stream, const BucketParams &params,
                   std::span<const int64_t> rowBounds, std::span<const int64_t> roomBounds,
                   const void *index, BucketOutputs outputs, void *scratch);
cudaError_t checkCapacity(cudaStream_t stream, const CapacityParams &params, const int64_t *needed,
                          int64_t *peak, Fault *status);
cudaError_t packBags(cudaStream_t stream, const JaggedParams &params,
                     std::span<const int64_t> featureBounds, JaggedInputs inputs,
                     JaggedBuckets outgoing, Fault *status, void *scratch);
cudaError_t regroupBags(cudaStream_t stream, const JaggedParams &params,
                        std::span<const int64_t> rowBounds, JaggedBuckets incoming,
                        JaggedOutputs outputs, Fault *status, void *scratch);
cudaError_t merge(cudaStream_t stream, const MergeParams &params, const void *table,
                  const void *fetched, const void *places, void *list);
cudaError_t split(cudaStream_t stream, const SplitParams &params, const void *places, void *own,
                  void *remote);
cudaError_t expand(cudaStream_t stream, const ExpandParams &params, std::span<const int64_t> bounds,
                   std::span<const int64_t> roomBounds, const void *requests, ExpandOutputs outputs,
                   void *scratch);
cudaError_t subtotal(cudaStream_t stream, const AccumulateParams &params, const void *list,
                     const void *order, const void *units, void *output, void *scratch);

cudaError_t checkBags(cudaStream_t stream, const CheckBagsParams &params, BagInputs inputs,
                      int64_t *mark, Fault *status);
cudaError_t bagEntries(cudaStream_t stream, const BagEntriesParams &params, BagInputs inputs,
                       void *positions, int64_t *counts);
cudaError_t pool(cudaStream_t stream, const PoolParams &params, const void *table, BagInputs inputs,
                 void *pooled);

// `unpool` is the first of these, a sort of its rows, and then the second.

/// Gives each entry its row of the table and its bag, or -1, and for a mean each bag its count.
cudaError_t listEntries(cudaStream_t stream, const PoolParams &params, BagInputs inputs,
                        int64_t slotBytes, void *rows, void *bags, void *counts);
struct BagTerms {
  const void *list, *bags, *weights, *counts;
};
cudaError_t sumBags(cudaStream_t stream, const PoolParams &pool, const AccumulateParams &params,
                    BagTerms terms, const void *order, void *table, void *scratch);

} // namespace shardroute::runtime::cuda
