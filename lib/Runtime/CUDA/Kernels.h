// The GPU's kernels. Each function enqueues on `stream`, whose device must be current, and does
// nothing else. See `Device` for the arguments.
#pragma once

#include "shardroute/Runtime/KernelParams.h"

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
                       const void *order, void *table, void *scratch);
cudaError_t reduce(cudaStream_t stream, const ReduceParams &params, const void *terms,
                   void *result);

} // namespace shardroute::runtime::cuda
