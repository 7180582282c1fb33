// What every check on the CPU does with its outcome.
#pragma once

#include "shardroute/Runtime/KernelParams.h"

#include <optional>

namespace shardroute::runtime::cpu {

/// Counts one check as passed, or records its fault, unless an earlier one has failed.
inline void recordCheck(int64_t site, const std::optional<Fault> &fault, Fault *status) {
  if (status->site != 0)
    return;
  if (fault)
    *status = {status->checksPassed, site,       fault->position, fault->extent,
               fault->positions,     fault->kind};
  else
    ++status->checksPassed;
}

} // namespace shardroute::runtime::cpu
