// What a plan keeps between calls, besides the buffers that the compiler has planned.
#pragma once

#include "BucketGauges.h"
#include "Routes/PlannedRoutes.h"

namespace shardroute::runtime {

struct PlanState {
  PlannedRoutes routes;
  BucketGauges gauges;
  bool isPreparing = true;
};

} // namespace shardroute::runtime
