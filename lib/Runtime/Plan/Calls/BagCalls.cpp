// The functions of Calls.h for pooled lookups.

#include "Plan/Calls/Issue.h"
#include "Plan/PlanState.h"

namespace shardroute::runtime {
namespace {

template <typename Call>
int64_t firstRowOf(const Call *params, const Rank &rank) {
  return tablesOf(params)[params->owners == 1 ? 0 : rank.rank()];
}

} // namespace

void shardroute_rt_check_bags(CallContext *context, const CheckBagsParams *params,
                              const void *index, const void *bounds, int64_t *scratch) {
  issue(context, "check_bags", [&](Rank &rank) {
    rank.kernels().checkBags({params->bags, context->sites[params->site]}, {index, bounds}, scratch,
                             rank.statusWord());
  });
}

void shardroute_rt_bag_entries(CallContext *context, const BagEntriesParams *params,
                               const void *index, const void *bounds, void *positions,
                               int64_t *counts) {
  issue(context, "bag_entries", [&](Rank &rank) {
    rank.kernels().bagEntries(*params, {index, bounds}, positions, counts);
  });
}

void shardroute_rt_pool(CallContext *context, const PoolCall *params, const void *table,
                        const void *index, const void *bounds, const void *weights, void *pooled) {
  issue(context, "pool", [&](Rank &rank) {
    PoolParams own = params->params;
    own.firstRow = firstRowOf(params, rank);
    rank.kernels().pool(own, table, {index, bounds, weights}, pooled);
  });
}

void shardroute_rt_pool_long(CallContext *context, const PoolCall *params, const void *table,
                             const void *index, const void *bounds, const void *weights,
                             void *pooled, std::byte *scratch) {
  issue(context, "pool", [&](Rank &rank) {
    PoolParams own = params->params;
    own.firstRow = firstRowOf(params, rank);
    rank.kernels().poolLong(own, table, {index, bounds, weights}, pooled, scratch);
  });
}

void shardroute_rt_probe(CallContext *context, const PoolCall *params, const void *table,
                         const void *index, const void *probes, const void *bounds, void *found) {
  issue(context, "probe", [&](Rank &rank) {
    PoolParams own = params->params;
    own.firstRow = firstRowOf(params, rank);
    rank.kernels().probe(own, table, {index, bounds}, probes, found);
  });
}

void shardroute_rt_unpool(CallContext *context, const UnpoolCall *params, void *table,
                          const void *index, const void *list, const void *bounds,
                          const void *weights, std::byte *scratch) {
  issue(context, "unpool", [&](Rank &rank) {
    UnpoolParams own = params->params;
    own.pool.firstRow = firstRowOf(params, rank);
    rank.kernels().unpool(own, list, {index, bounds, weights}, rank.sumTarget(table), scratch);
  });
}

void shardroute_rt_peer_pool(CallContext *context, const PeerPoolParams *params,
                             const std::byte *table, const void *index, const void *bounds,
                             const void *weights, void *pooled, std::byte *scratch) {
  issue(context, "peer_pool", [&](Rank &rank) {
    peerPool(rank, *params, tablesOf(params), table, {index, bounds, weights}, pooled,
             {scratch, context->state.isPreparing});
  });
}

} // namespace shardroute::runtime
