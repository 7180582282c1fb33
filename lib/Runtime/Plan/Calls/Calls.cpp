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
        [&](Rank &rank) { rank.device().multiply(*params, left, right, result); });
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

void shardroute_rt_route(CallContext *context, const RouteCall *call, const void *index,
                         void *requests, int32_t *owners, RouteFaults *faults) {
  issue(context, "route", [&](Rank &rank) {
    std::span bounds(tablesOf(call), call->owners + 1);
    rank.device().route(call->params, bounds, index, requests, owners, faults);
  });
}

void shardroute_rt_locate(CallContext *context, const RouteCall *call, const void *index,
                          void *slots, RouteFaults *faults) {
  issue(context, "locate", [&](Rank &rank) {
    std::span bounds(tablesOf(call) + (call->owners == 1 ? 0 : rank.rank()), 2);
    rank.device().route(call->params, bounds, index, slots, nullptr, faults);
  });
}

void shardroute_rt_check(CallContext *context, const CheckParams *params,
                         const RouteFaults *faults) {
  issue(context, "check", [&](Rank &rank) {
    CheckParams resolved = *params;
    resolved.site = context->sites[params->site];
    rank.device().check(resolved, faults, rank.statusWord());
  });
}

void shardroute_rt_take(CallContext *context, const RowsParams *params, const void *table,
                        const void *slots, void *list) {
  issue(context, params->perEntry ? "pick" : "take",
        [&](Rank &rank) { rank.device().take(*params, table, slots, list); });
}

void shardroute_rt_put(CallContext *context, const RowsParams *params, const void *list,
                       const void *slots, void *table) {
  issue(context, "spread", [&](Rank &rank) { rank.device().put(*params, list, slots, table); });
}

void shardroute_rt_sort(CallContext *context, const SortParams *params, const void *slots,
                        void *order, void *scratch) {
  issue(context, "sort", [&](Rank &rank) { rank.device().sort(*params, slots, order, scratch); });
}

void shardroute_rt_accumulate(CallContext *context, const AccumulateParams *params, void *table,
                              const void *order, const void *list, void *scratch) {
  issue(context, "accumulate",
        [&](Rank &rank) { rank.device().accumulate(*params, list, {}, order, table, scratch); });
}

void shardroute_rt_move(CallContext *context, const MoveParams *params, const std::byte *input,
                        std::byte *output, std::byte *scratch) {
  issue(context, nameOf(params->kind), [&](Rank &rank) {
    const int64_t *fromBounds = tablesOf(params);
    move(rank, *params, fromBounds, fromBounds + rank.size() + 1, input, output, scratch);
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

void shardroute_rt_reduce_scatter(CallContext *context, const CombineParams *params,
                                  const std::byte *input, std::byte *output, std::byte *scratch) {
  issue(context, "reduce_scatter", [&](Rank &rank) {
    reduceScatter(rank, *params, tablesOf(params), input, output, scratch);
  });
}

void shardroute_rt_all_reduce(CallContext *context, const CombineParams *params,
                              const std::byte *input, std::byte *output, std::byte *scratch) {
  issue(context, "all_reduce",
        [&](Rank &rank) { allReduce(rank, *params, tablesOf(params), input, output, scratch); });
}

void shardroute_rt_reshard(CallContext *context, const ReshardCall *call, const std::byte *input,
                           std::byte *output, std::byte *scratch) {
  issue(context, "reshard", [&](Rank &) {
    context->state.reshards[call->number].run("reshard", {input, output, scratch});
  });
}

void shardroute_rt_halo(CallContext *context, const ReshardCall *call, const std::byte *input,
                        std::byte *edges, std::byte *scratch) {
  issue(context, "halo", [&](Rank &) {
    context->state.reshards[call->number].run("halo", {input, edges, scratch});
  });
}

void shardroute_rt_halo_begin(CallContext *context, const ReshardCall *call, const std::byte *input,
                              std::byte *edges, std::byte *scratch) {
  issue(context, "halo_begin", [&](Rank &) {
    context->state.reshards[call->number].begin("halo", {input, edges, scratch});
  });
}

void shardroute_rt_halo_end(CallContext *context, const ReshardCall *call, const std::byte *input,
                            std::byte *edges, std::byte *scratch) {
  issue(context, "halo_end", [&](Rank &) {
    context->state.reshards[call->number].end("halo", {input, edges, scratch});
  });
}

std::span<const RuntimeFunction> runtimeFunctions() {
#define FUNCTION(name)                                                                             \
  RuntimeFunction { #name, reinterpret_cast<void *>(&(name)) }
  static const std::array functions = {
      FUNCTION(shardroute_rt_copy),         FUNCTION(shardroute_rt_fill),
      FUNCTION(shardroute_rt_slice),        FUNCTION(shardroute_rt_route),
      FUNCTION(shardroute_rt_locate),       FUNCTION(shardroute_rt_check),
      FUNCTION(shardroute_rt_take),         FUNCTION(shardroute_rt_put),
      FUNCTION(shardroute_rt_sort),         FUNCTION(shardroute_rt_accumulate),
      FUNCTION(shardroute_rt_move),         FUNCTION(shardroute_rt_reduce_scatter),
      FUNCTION(shardroute_rt_all_reduce),   FUNCTION(shardroute_rt_upload),
      FUNCTION(shardroute_rt_serve),        FUNCTION(shardroute_rt_deliver),
      FUNCTION(shardroute_rt_bucket),       FUNCTION(shardroute_rt_check_capacity),
      FUNCTION(shardroute_rt_ask),          FUNCTION(shardroute_rt_fetch),
      FUNCTION(shardroute_rt_arrange),      FUNCTION(shardroute_rt_push),
      FUNCTION(shardroute_rt_plan),         FUNCTION(shardroute_rt_reserve_fetch),
      FUNCTION(shardroute_rt_reserve_push), FUNCTION(shardroute_rt_planned_fetch),
      FUNCTION(shardroute_rt_planned_push), FUNCTION(shardroute_rt_peer_take),
      FUNCTION(shardroute_rt_peer_open),    FUNCTION(shardroute_rt_peer_read),
      FUNCTION(shardroute_rt_peer_first),   FUNCTION(shardroute_rt_peer_close),
      FUNCTION(shardroute_rt_peer_relay),   FUNCTION(shardroute_rt_peer_add),
      FUNCTION(shardroute_rt_reshard),      FUNCTION(shardroute_rt_halo),
      FUNCTION(shardroute_rt_halo_begin),   FUNCTION(shardroute_rt_halo_end),
      FUNCTION(shardroute_rt_multiply),     FUNCTION(shardroute_rt_load),
      FUNCTION(shardroute_rt_launch),       FUNCTION(shardroute_rt_check_bags),
      FUNCTION(shardroute_rt_bag_entries),  FUNCTION(shardroute_rt_pool),
      FUNCTION(shardroute_rt_unpool),       FUNCTION(shardroute_rt_peer_pool),
      FUNCTION(shardroute_rt_jagged),       FUNCTION(shardroute_rt_weighted_jagged),
  };
#undef FUNCTION
  return functions;
}

} // namespace shardroute::runtime
