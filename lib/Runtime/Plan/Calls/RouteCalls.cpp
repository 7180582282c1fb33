// The functions of Calls.h that move only the rows which are needed.

#include "Exchanges/BucketedRoute.h"
#include "Exchanges/NodeExchange.h"
#include "Plan/Calls/Issue.h"
#include "Plan/PlanState.h"

namespace shardroute::runtime {
namespace {

template <typename Params>
NodeExchange nodeExchange(CallContext *context, const Params *params) {
  return {context->rank,
          context->state.visits,
          context->state.gauges,
          tablesOf(params),
          context->sites[params->route.index.site],
          context->state.isPreparing};
}

} // namespace

void shardroute_rt_bucket(CallContext *context, const RouteParams *params, const void *index,
                          void *places, std::byte *buckets, RouteFaults *faults, void *scratch) {
  issue(context, "bucket", [&](Rank &rank) {
    BucketedRoute(rank, tablesOf(params), params->slotBytes)
        .bucket(*params, index, places, buckets, faults, scratch);
  });
}

void shardroute_rt_check_capacity(CallContext *context, const CapacityParams *params,
                                  const std::byte *buckets) {
  issue(context, "check_capacity", [&](Rank &rank) {
    const std::byte *needed = buckets + RequestsLayout(rank.size(), 0, 0).needed;
    rank.kernels().checkCapacity(
        {params->capacity, params->positions, context->sites[params->site]},
        reinterpret_cast<const int64_t *>(needed),
        context->state.gauges.peakFor(*params, rank.size()), rank.statusWord());
  });
}

void shardroute_rt_ask(CallContext *context, const AskCall *params, std::byte *buckets,
                       std::byte *asks) {
  issue(context, "ask", [&](Rank &rank) {
    BucketedRoute(rank, tablesOf(params), params->slotBytes).ask(buckets, asks);
  });
}

void shardroute_rt_fetch(CallContext *context, const MergeParams *params, const void *table,
                         const void *places, std::byte *buckets, std::byte *asks, void *list,
                         std::byte *scratch) {
  issue(context, "fetch", [&](Rank &rank) {
    BucketedRoute(rank, tablesOf(params), params->slotBytes, context->state.isBackward)
        .fetch(*params, table, places, buckets, asks, list, scratch);
  });
}

void shardroute_rt_arrange(CallContext *context, const ArrangeParams *params, const void *places,
                           std::byte *buckets, std::byte *asks, std::byte *arranged,
                           std::byte *scratch) {
  issue(context, "arrange", [&](Rank &rank) {
    BucketedRoute(rank, tablesOf(params), params->slotBytes)
        .arrange(*params, places, buckets, asks, arranged, scratch);
  });
}

void shardroute_rt_push(CallContext *context, const AccumulateParams *params, void *table,
                        std::byte *buckets, std::byte *arranged, const void *addends,
                        std::byte *scratch) {
  issue(context, "push", [&](Rank &rank) {
    BucketedRoute(rank, tablesOf(params), params->slotBytes, context->state.isBackward)
        .push(*params, table, buckets, arranged, addends, scratch);
  });
}

void shardroute_rt_plan(CallContext *context, const PlanCall *params, const void *index,
                        void *places, RouteFaults *faults) {
  issue(context, "plan", [&](Rank &group) {
    context->state.routes.plan(group, *params, tablesOf(params), index, places, faults);
  });
}

void shardroute_rt_reserve_fetch(CallContext *context, const PlannedFetchCall *params,
                                 const void * /*places*/) {
  issue(context, "reserve",
        [&](Rank &) { context->state.routes.reserveFetch(params->route, params->params); });
}

void shardroute_rt_reserve_push(CallContext *context, const PlannedPushCall *params,
                                const void *places) {
  issue(context, "reserve", [&](Rank &) {
    context->state.routes.reservePush(params->route, params->params, params->wrap, places);
  });
}

void shardroute_rt_planned_fetch(CallContext *context, const PlannedFetchCall *params,
                                 const void *table, const void *places, void *list) {
  issue(context, "planned_fetch", [&](Rank &) {
    context->state.routes.fetch(params->route, params->params, table, places, list);
  });
}

void shardroute_rt_planned_push(CallContext *context, const PlannedPushCall *params, void *table,
                                const void * /*places*/, const void *addends) {
  issue(context, "planned_push", [&](Rank &) {
    context->state.routes.push(params->route, params->params, params->wrap, table, addends);
  });
}

void shardroute_rt_node_take(CallContext *context, const NodeTakeParams *params, const void *table,
                             const void *index, void *list, std::byte *scratch) {
  issue(context, "node_take", [&](Rank &rank) {
    auto take =
        rank.device().isHostReadable() ? &NodeExchange::takeOnCpus : &NodeExchange::takeOnGpus;
    (nodeExchange(context, params).*take)(*params, table, index, list, scratch);
  });
}

void shardroute_rt_node_add(CallContext *context, const NodeAddParams *params, void *table,
                            const void *index, const void *addends, std::byte *scratch) {
  issue(context, "node_add", [&](Rank &rank) {
    auto add = rank.device().isHostReadable() ? &NodeExchange::addOnCpus : &NodeExchange::addOnGpus;
    (nodeExchange(context, params).*add)(*params, table, index, addends, scratch);
  });
}

void shardroute_rt_jagged(CallContext *context, const JaggedParams *params, const void *lengths,
                          const void *values, void *offsets, void *ids, std::byte *scratch) {
  shardroute_rt_weighted_jagged(context, params, lengths, values, nullptr, offsets, ids, nullptr,
                                scratch);
}

void shardroute_rt_weighted_jagged(CallContext *context, const JaggedParams *params,
                                   const void *lengths, const void *values, const void *weights,
                                   void *offsets, void *ids, void *idWeights, std::byte *scratch) {
  issue(context, "jagged_all_to_all", [&](Rank &rank) {
    JaggedParams resolved = *params;
    resolved.site = context->sites[params->site];
    jaggedAllToAll(rank, resolved, tablesOf(params), {lengths, values, weights},
                   {offsets, ids, idWeights}, scratch);
  });
}

void shardroute_rt_node_jagged(CallContext *context, const NodeJaggedParams *params,
                               const void *lengths, const void *values, void *offsets, void *ids,
                               std::byte *scratch) {
  shardroute_rt_weighted_node_jagged(context, params, lengths, values, nullptr, offsets, ids,
                                     nullptr, scratch);
}

void shardroute_rt_weighted_node_jagged(CallContext *context, const NodeJaggedParams *params,
                                        const void *lengths, const void *values,
                                        const void *weights, void *offsets, void *ids,
                                        void *idWeights, std::byte *scratch) {
  issue(context, "jagged_all_to_all", [&](Rank &rank) {
    JaggedParams resolved = params->jagged;
    resolved.site = context->sites[resolved.site];
    jaggedAllToAll(rank, resolved, tablesOf(params), {lengths, values, weights},
                   {offsets, ids, idWeights}, scratch, params->perNode, &context->state.visits);
  });
}

void shardroute_rt_peer_take(CallContext *context, const PeerTakeParams *params,
                             const std::byte *table, const void *slots, void *list,
                             std::byte *scratch) {
  issue(context, "peer_take", [&](Rank &rank) {
    peerTake(rank, *params, tablesOf(params), table, slots, list,
             {scratch, context->state.isPreparing});
  });
}

void shardroute_rt_peer_open(CallContext *context, const PeerTakeParams *params,
                             const std::byte *table, std::byte *scratch) {
  issue(context, "peer_open",
        [&](Rank &rank) { peerOpen(rank, *params, tablesOf(params), table, scratch); });
}

void shardroute_rt_peer_read(CallContext *context, const PeerTakeParams *params, const void *slots,
                             void *list, std::byte *scratch) {
  issue(context, "peer_read",
        [&](Rank &rank) { peerRead(rank, params->rows, tablesOf(params), slots, list, scratch); });
}

void shardroute_rt_peer_first(CallContext *context, const PeerTakeParams *params, int64_t *slot) {
  *slot = tablesOf(params)[context->rank.rank()];
}

void shardroute_rt_peer_close(CallContext *context, const PeerTakeParams * /*params*/,
                              const std::byte * /*table*/, std::byte *scratch) {
  issue(context, "peer_close", [&](Rank &rank) { peerClose(rank, scratch); });
}

void shardroute_rt_peer_relay(CallContext *context, const PeerRelayParams *params, void *table,
                              const void *order, const std::byte *source, const void *slots,
                              std::byte *scratch) {
  issue(context, "peer_relay", [&](Rank &rank) {
    const int64_t *rowBounds = tablesOf(params), *addendBounds = rowBounds + rank.size() + 1;
    peerRelay(rank, *params, rowBounds, addendBounds, addendBounds + rank.size() + 1, table, order,
              source, slots, {scratch, context->state.isPreparing});
  });
}

void shardroute_rt_peer_add(CallContext *context, const PeerAddParams *params, void *table,
                            const std::byte *order, const std::byte *addends, std::byte *scratch) {
  issue(context, "peer_add", [&](Rank &rank) {
    const int64_t *rowBounds = tablesOf(params);
    peerAdd(rank, *params, rowBounds, rowBounds + rank.size() + 1, table, order, addends,
            {scratch, context->state.isPreparing});
  });
}

} // namespace shardroute::runtime
