// The C functions that generated code calls. Each takes the context, then a constant that holds
// its parameters followed by its tables of bounds, then its buffers.
#pragma once

#include "shardroute/Core/BucketSizes.h"
#include "shardroute/Runtime/Exchanges/Collectives.h"
#include "shardroute/Runtime/Exchanges/Jagged.h"
#include "shardroute/Runtime/Exchanges/Peers.h"

#include <cstddef>
#include <span>

namespace shardroute::runtime {

struct PlanState;

/// Generated code is given an array of these: one for the world, and one for each of its groups.
struct CallContext {
  Rank &rank;
  /// The rank's handle for each of the code's sites.
  std::span<const int64_t> sites;
  PlanState &state;
};

/// `RouteParams`, and which owners the bounds that follow describe.
struct RouteCall {
  RouteParams params;
  /// 1 for a local table, and otherwise the number of ranks.
  int64_t owners;
};

struct AskCall {
  int64_t slotBytes;
};

/// Planned routes are numbered within their program.
struct PlanCall {
  RouteParams params;
  int64_t route;
};

struct PlannedFetchCall {
  MergeParams params;
  int64_t route;
};

struct PlannedPushCall {
  AccumulateParams params;
  int64_t wrap;
  int64_t route;
};

struct ReshardCall {
  /// Its place in `Code::reshardings`.
  int64_t number;
};

/// These are like `RouteCall`. The first row is the rank's entry in the bounds.
struct PoolCall {
  PoolParams params;
  int64_t owners;
};

struct UnpoolCall {
  UnpoolParams params;
  int64_t owners;
};

struct RuntimeFunction {
  const char *name;
  void *address;
};

/// All of the functions below, for a JIT to link against.
std::span<const RuntimeFunction> runtimeFunctions();

extern "C" {
/// Does nothing if the two buffers are the same.
void shardroute_rt_copy(CallContext *, const CopyParams *, const void *from, void *to);
/// Copies from host memory, and waits until that is done. Only for the function that prepares.
void shardroute_rt_upload(CallContext *, const CopyParams *, const void *host, void *to);
void shardroute_rt_fill(CallContext *, const FillParams *, void *to);
void shardroute_rt_slice(CallContext *, const Slab *, const std::byte *from, std::byte *to);

/// Loads the program's kernels, and waits until that is done. Only for the function that prepares.
void shardroute_rt_load(CallContext *, const LoadParams *, const char *const *ptx);
void shardroute_rt_launch(CallContext *, const LaunchParams *, const int64_t *arguments);

void shardroute_rt_route(CallContext *, const RouteCall *, const void *index, void *requests,
                         int32_t *owners, RouteFaults *faults);
/// Routes to this rank's own rows alone.
void shardroute_rt_locate(CallContext *, const RouteCall *, const void *index, void *slots,
                          RouteFaults *faults);
void shardroute_rt_check(CallContext *, const CheckParams *, const RouteFaults *faults);
void shardroute_rt_take(CallContext *, const RowsParams *, const void *table, const void *slots,
                        void *list);
void shardroute_rt_put(CallContext *, const RowsParams *, const void *list, const void *slots,
                       void *table);
void shardroute_rt_sort(CallContext *, const SortParams *, const void *slots, void *order,
                        void *scratch);
void shardroute_rt_accumulate(CallContext *, const AccumulateParams *, void *table,
                              const void *order, const void *list, void *scratch);
void shardroute_rt_multiply(CallContext *, const ProductParams *, const void *left,
                            const void *right, void *result);

void shardroute_rt_move(CallContext *, const MoveParams *, const std::byte *input,
                        std::byte *output, std::byte *scratch);
void shardroute_rt_serve(CallContext *, const RowsParams *, const void *table,
                         const std::byte *slots, std::byte *output, std::byte *scratch);
void shardroute_rt_deliver(CallContext *, const RowsParams *, const void *rows, const void *owners,
                           std::byte *output, std::byte *scratch);
void shardroute_rt_reduce_scatter(CallContext *, const CombineParams *, const std::byte *input,
                                  std::byte *output, std::byte *scratch);
void shardroute_rt_all_reduce(CallContext *, const CombineParams *, const std::byte *input,
                              std::byte *output, std::byte *scratch);
void shardroute_rt_reshard(CallContext *, const ReshardCall *, const std::byte *input,
                           std::byte *output, std::byte *scratch);

// A halo exchange is the first of these, or the other two with kernels between them.
void shardroute_rt_halo(CallContext *, const ReshardCall *, const std::byte *input,
                        std::byte *edges, std::byte *scratch);
void shardroute_rt_halo_begin(CallContext *, const ReshardCall *, const std::byte *input,
                              std::byte *edges, std::byte *scratch);
void shardroute_rt_halo_end(CallContext *, const ReshardCall *, const std::byte *input,
                            std::byte *edges, std::byte *scratch);

// The tables of these, but for `check_capacity`, are those of `BucketSizes`.
void shardroute_rt_bucket(CallContext *, const RouteParams *, const void *index, void *places,
                          std::byte *buckets, RouteFaults *faults, void *scratch);
void shardroute_rt_check_capacity(CallContext *, const CapacityParams *, const std::byte *buckets);
void shardroute_rt_ask(CallContext *, const AskCall *, std::byte *buckets, std::byte *asks);
void shardroute_rt_fetch(CallContext *, const MergeParams *, const void *table, const void *places,
                         std::byte *buckets, std::byte *asks, void *list, std::byte *scratch);
void shardroute_rt_arrange(CallContext *, const ArrangeParams *, const void *places,
                           std::byte *buckets, std::byte *asks, std::byte *arranged,
                           std::byte *scratch);
void shardroute_rt_push(CallContext *, const AccumulateParams *, void *table, std::byte *buckets,
                        std::byte *arranged, const void *addends, std::byte *scratch);

// The first three are only for the function that prepares. Each fetch and push has been reserved
// there, with the same parameters.
void shardroute_rt_plan(CallContext *, const PlanCall *, const void *index, void *places,
                        RouteFaults *faults);
void shardroute_rt_reserve_fetch(CallContext *, const PlannedFetchCall *, const void *places);
void shardroute_rt_reserve_push(CallContext *, const PlannedPushCall *, const void *places);
void shardroute_rt_planned_fetch(CallContext *, const PlannedFetchCall *, const void *table,
                                 const void *places, void *list);
void shardroute_rt_planned_push(CallContext *, const PlannedPushCall *, void *table,
                                const void *places, const void *addends);

void shardroute_rt_jagged(CallContext *, const JaggedParams *, const void *lengths,
                          const void *values, void *offsets, void *ids, std::byte *scratch);
void shardroute_rt_weighted_jagged(CallContext *, const JaggedParams *, const void *lengths,
                                   const void *values, const void *weights, void *offsets,
                                   void *ids, void *idWeights, std::byte *scratch);

void shardroute_rt_peer_take(CallContext *, const PeerTakeParams *, const std::byte *table,
                             const void *slots, void *list, std::byte *scratch);
// The three steps of `peer_take`. The last names the table, which peers read until then.
void shardroute_rt_peer_open(CallContext *, const PeerTakeParams *, const std::byte *table,
                             std::byte *scratch);
void shardroute_rt_peer_read(CallContext *, const PeerTakeParams *, const void *slots, void *list,
                             std::byte *scratch);
/// Gives the slot of the rank's first row.
void shardroute_rt_peer_first(CallContext *, const PeerTakeParams *, int64_t *slot);
void shardroute_rt_peer_close(CallContext *, const PeerTakeParams *, const std::byte *table,
                              std::byte *scratch);
void shardroute_rt_peer_relay(CallContext *, const PeerRelayParams *, void *table,
                              const void *order, const std::byte *source, const void *slots,
                              std::byte *scratch);
void shardroute_rt_peer_add(CallContext *, const PeerAddParams *, void *table,
                            const std::byte *order, const std::byte *addends, std::byte *scratch);

// Where an op has no bounds or no weights, these are given any other buffer.
void shardroute_rt_check_bags(CallContext *, const CheckBagsParams *, const void *index,
                              const void *bounds, int64_t *scratch);
void shardroute_rt_bag_entries(CallContext *, const BagEntriesParams *, const void *index,
                               const void *bounds, void *positions, int64_t *counts);
void shardroute_rt_pool(CallContext *, const PoolCall *, const void *table, const void *index,
                        const void *bounds, const void *weights, void *pooled);
void shardroute_rt_unpool(CallContext *, const UnpoolCall *, void *table, const void *index,
                          const void *list, const void *bounds, const void *weights,
                          std::byte *scratch);
void shardroute_rt_peer_pool(CallContext *, const PeerPoolParams *, const std::byte *table,
                             const void *index, const void *bounds, const void *weights,
                             void *pooled, std::byte *scratch);
}

} // namespace shardroute::runtime
