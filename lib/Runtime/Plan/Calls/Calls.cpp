#include "Plan/Calls/Issue.h"
#include "Plan/PlanState.h"
#include "shardroute/Core/Errors.h"

#include <array>

namespace shardroute::runtime {

void shardroute_rt_copy(CallContext *context, const CopyParams *params, const void *from,
                        void *to) {
  if (from != to)
    issue(context, "copy", [&](Rank &rank) { rank.device().copy(*params, to, from); });
}

void shardroute_rt_upload(CallContext *context, const CopyParams *params, const void *host,
                          void *to) {
  issue(context, "upload", [&](Rank &rank) {
    // An upload waits for earlier exchanges too, but without a time-out.
    Status status = rank.communicator().drain();
    for (int64_t run = 0; run < params->runs && status.ok(); ++run)
      status = rank.device().upload(static_cast<std::byte *>(to) + run * params->toPitch,
                                    static_cast<const std::byte *>(host) + run * params->fromPitch,
                                    params->runBytes);
    rank.communicator().abort(status);
  });
}

void shardroute_rt_fill(CallContext *context, const FillParams *params, void *to) {
  issue(context, "fill", [&](Rank &rank) { rank.device().fill(*params, to); });
}

void shardroute_rt_slice(CallContext *context, const Slab *params, const std::byte *from,
                         std::byte *to) {
  issue(context, "slice",
        [&](Rank &rank) { sliceOwnBlock(rank, *params, tablesOf(params), from, to); });
}

void shardroute_rt_multiply(CallContext *context, const ProductParams *params, const void *left,
                            const void *right, void *result) {
  issue(context, "multiply",
        [&](Rank &rank) { rank.kernels().products().multiply(*params, left, right, result); });
}

void shardroute_rt_load(CallContext *context, const LoadParams *params, const char *const *ptx) {
  issue(context, "load", [&](Rank &rank) {
    auto load = [&]() -> Status {
      // Loading may wait for earlier exchanges too, but without a time-out.
      SHARDROUTE_TRY(rank.communicator().drain());
      SHARDROUTE_TRY_VALUE(kernels, rank.device().load(*params, *ptx));
      context->state.kernels = std::move(kernels);
      return {};
    };
    rank.communicator().abort(load());
  });
}

void shardroute_rt_launch(CallContext *context, const LaunchParams *params,
                          const int64_t *arguments) {
  issue(context, "kernel",
        [&](Rank &rank) { rank.device().launch(*params, context->state.kernels, arguments); });
}

void shardroute_rt_route(CallContext *context, const RouteCall *params, const void *index,
                         void *requests, int32_t *owners, RouteFaults *faults) {
  issue(context, "route", [&](Rank &rank) {
    std::span bounds(tablesOf(params), params->owners + 1);
    rank.kernels().route(params->params, bounds, index, requests, owners, faults);
  });
}

void shardroute_rt_locate(CallContext *context, const RouteCall *params, const void *index,
                          void *slots, RouteFaults *faults) {
  issue(context, "locate", [&](Rank &rank) {
    std::span bounds(tablesOf(params) + (params->owners == 1 ? 0 : rank.rank()), 2);
    rank.kernels().route(params->params, bounds, index, slots, nullptr, faults);
  });
}

void shardroute_rt_check(CallContext *context, const CheckParams *params,
                         const RouteFaults *faults) {
  issue(context, "check", [&](Rank &rank) {
    CheckParams resolved = *params;
    resolved.site = context->sites[params->site];
    rank.kernels().check(resolved, faults, rank.statusWord());
  });
}

void shardroute_rt_lookup(CallContext *context, const LookupParams *params, const void *table,
                          const void *index, void *list) {
  issue(context, "lookup", [&](Rank &rank) {
    LookupParams resolved = *params;
    resolved.index.site = context->sites[params->index.site];
    rank.kernels().lookup(resolved, table, index, list, rank.statusWord());
  });
}

void shardroute_rt_accumulate(CallContext *context, const AccumulateParams *params, void *table,
                              const void *order, const void *list, void *scratch) {
  issue(context, "accumulate", [&](Rank &rank) {
    rank.kernels().accumulate(*params, list, {}, order, rank.sumTarget(table), scratch);
  });
}

void shardroute_rt_serve(CallContext *context, const RowsParams *params, const void *table,
                         const std::byte *slots, std::byte *output, std::byte *scratch) {
  issue(context, "serve",
        [&](Rank &rank) { serve(rank, *params, tablesOf(params), table, slots, output, scratch); });
}

void shardroute_rt_deliver(CallContext *context, const RowsParams *params, const void *rows,
                           const void *owners, std::byte *output, std::byte *scratch) {
  issue(context, "deliver", [&](Rank &rank) {
    deliver(rank, *params, tablesOf(params), rows, owners, output, scratch);
  });
}

void shardroute_rt_reduce_in_rounds(CallContext *context, const RoundsParams *params,
                                    const std::byte *input, std::byte *output, std::byte *scratch) {
  issue(context, params->gathers ? "all_reduce" : "reduce_scatter", [&](Rank &rank) {
    reduceInRounds(rank, *params, tablesOf(params), input, output, scratch);
  });
}

void shardroute_rt_reshard(CallContext *context, const ReshardCall *params, const std::byte *input,
                           std::byte *output, std::byte *scratch) {
  issue(context, "reshard", [&](Rank &) {
    context->state.reshards[params->number].run("reshard", {input, output, scratch});
  });
}

void shardroute_rt_halo(CallContext *context, const ReshardCall *params, const std::byte *input,
                        std::byte *edges, std::byte *scratch) {
  issue(context, "halo", [&](Rank &) {
    context->state.reshards[params->number].run("halo", {input, edges, scratch});
  });
}

void shardroute_rt_halo_begin(CallContext *context, const ReshardCall *params,
                              const std::byte *input, std::byte *edges, std::byte *scratch) {
  issue(context, "halo_begin", [&](Rank &) {
    context->state.reshards[params->number].begin("halo", {input, edges, scratch});
  });
}

void shardroute_rt_halo_end(CallContext *context, const ReshardCall *params, const std::byte *input,
                            std::byte *edges, std::byte *scratch) {
  issue(context, "halo_end", [&](Rank &) {
    context->state.reshards[params->number].end("halo", {input, edges, scratch});
  });
}

#define GET_CALL_DEFINITIONS
#include "shardroute/Runtime/Generated.inc"

std::span<const RuntimeFunction> runtimeFunctions() {
#define SYMBOL(name)                                                                               \
  RuntimeFunction { #name, reinterpret_cast<void *>(&(name)) }
  static const std::array functions = {
#define GET_CALL_SYMBOLS
#include "shardroute/Runtime/Generated.inc"
  };
#undef SYMBOL
  return functions;
}

} // namespace shardroute::runtime
