// The collectives that can be called in two halves.

#include "Plan/Calls/Issue.h"
#include "Plan/PlanState.h"

namespace shardroute::runtime {
namespace {

void issueMove(CallContext *context, const MoveParams *params, const std::byte *input,
               std::byte *output, std::byte *scratch, Half half) {
  issue(context, nameOf(params->kind), [&](Rank &rank) {
    const int64_t *fromBounds = tablesOf(params);
    move(rank, *params, fromBounds, fromBounds + rank.size() + 1, input, output, scratch, half);
  });
}

void issueReduceScatter(CallContext *context, const CombineParams *params, const std::byte *input,
                        std::byte *output, std::byte *scratch, Half half) {
  issue(context, "reduce_scatter", [&](Rank &rank) {
    reduceScatter(rank, *params, tablesOf(params), input, output, scratch, half);
  });
}

void issueAllReduce(CallContext *context, const CombineParams *params, const std::byte *input,
                    std::byte *output, std::byte *scratch, Half half) {
  issue(context, "all_reduce", [&](Rank &rank) {
    allReduce(rank, *params, tablesOf(params), input, output, scratch, half);
  });
}

} // namespace

void shardroute_rt_move(CallContext *context, const MoveParams *params, const std::byte *input,
                        std::byte *output, std::byte *scratch) {
  issueMove(context, params, input, output, scratch, Half::Both);
}

void shardroute_rt_move_begin(CallContext *context, const MoveParams *params,
                              const std::byte *input, std::byte *output, std::byte *scratch) {
  issueMove(context, params, input, output, scratch, Half::Begin);
}

void shardroute_rt_move_end(CallContext *context, const MoveParams *params, const std::byte *input,
                            std::byte *output, std::byte *scratch) {
  issueMove(context, params, input, output, scratch, Half::End);
}

void shardroute_rt_reduce_scatter(CallContext *context, const CombineParams *params,
                                  const std::byte *input, std::byte *output, std::byte *scratch) {
  issueReduceScatter(context, params, input, output, scratch, Half::Both);
}

void shardroute_rt_reduce_scatter_begin(CallContext *context, const CombineParams *params,
                                        const std::byte *input, std::byte *output,
                                        std::byte *scratch) {
  issueReduceScatter(context, params, input, output, scratch, Half::Begin);
}

void shardroute_rt_reduce_scatter_end(CallContext *context, const CombineParams *params,
                                      const std::byte *input, std::byte *output,
                                      std::byte *scratch) {
  issueReduceScatter(context, params, input, output, scratch, Half::End);
}

void shardroute_rt_all_reduce(CallContext *context, const CombineParams *params,
                              const std::byte *input, std::byte *output, std::byte *scratch) {
  issueAllReduce(context, params, input, output, scratch, Half::Both);
}

void shardroute_rt_all_reduce_begin(CallContext *context, const CombineParams *params,
                                    const std::byte *input, std::byte *output, std::byte *scratch) {
  issueAllReduce(context, params, input, output, scratch, Half::Begin);
}

void shardroute_rt_all_reduce_end(CallContext *context, const CombineParams *params,
                                  const std::byte *input, std::byte *output, std::byte *scratch) {
  issueAllReduce(context, params, input, output, scratch, Half::End);
}

} // namespace shardroute::runtime
