// What a plan keeps between calls, besides the buffers that the compiler has planned.
#pragma once

#include "Exchanges/PlannedRoutes.h"
#include "Exchanges/Reshard.h"
#include "Exchanges/Visits.h"
#include "Faults/BucketGauges.h"

namespace shardroute::runtime {

struct PlanState {
  PlannedRoutes routes;
  BucketGauges gauges;
  std::vector<Reshard> reshards;
  LoadedKernels kernels;
  Visits visits;
  const void *ownerOfCode = nullptr;
  bool isPreparing = true;
  /// Whether the current call takes its routes from a residual.
  bool isBackward = false;
};

} // namespace shardroute::runtime
