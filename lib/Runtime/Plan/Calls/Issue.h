// What the functions of Calls.h share.
#pragma once

#include "shardroute/Runtime/Device/Trace.h"
#include "shardroute/Runtime/Plan/Calls.h"
#include "shardroute/Runtime/World/Rank.h"

namespace shardroute::runtime {

/// The tables that follow a call's parameters.
template <typename Params>
const int64_t *tablesOf(const Params *params) {
  return reinterpret_cast<const int64_t *>(params + 1);
}

/// Once an exchange has failed, buffers hold stale data, which must not reach a donated table.
template <typename Work>
void issue(CallContext *context, const char *name, Work work) {
  if (!context->rank.communicator().status().ok())
    return;
  Trace::Span span(name);
  work(context->rank);
}

} // namespace shardroute::runtime
