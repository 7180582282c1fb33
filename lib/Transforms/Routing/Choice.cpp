#include "Routing/Choice.h"

#include <llvm/Support/FormatVariadic.h>

using namespace mlir;

namespace shardroute {
namespace {

/// The ops follow one another, so they share their memory.
Cost costOfAll(const Strategy &strategy, ArrayRef<Access> accesses) {
  Cost ops;
  for (const Access &access : accesses) {
    const Cost earlier = ops, op = strategy.opCost(access);
    ops = earlier + op;
    ops.workspace = std::max(earlier.workspace, op.workspace);
    ops.plannedWorkspace = std::max(earlier.plannedWorkspace, op.plannedWorkspace);
  }
  const Cost route = strategy.routeCost(accesses.front());
  return ops + (accesses.front().invariantIndex ? route.hoisted() : route);
}

} // namespace

Choice::Choice(ArrayRef<Access> accesses, const Wishes &wishes)
    : ops(accesses.size()), wishes(wishes) {
  for (const Strategy *strategy : strategies()) {
    Candidate &candidate = candidates.emplace_back(strategy, strategy->obstacle(accesses.front()));
    if (candidate.obstacle)
      continue;
    const Cost &cost = candidate.cost = costOfAll(*strategy, accesses);
    candidate.microseconds = accesses.front().setting.backend->microseconds(cost);
    candidate.fits = wishes.workspaceLimit < 0 || cost.workspace + cost.plannedWorkspace <=
                                                      static_cast<double>(wishes.workspaceLimit);
  }
  // Estimates err on the large side, so the smallest may still fit where none seems to. Only
  // `prepare` could tell whether a plan does, when it is too late for another choice.
  auto *best = std::ranges::min_element(candidates, {}, [&](const Candidate &candidate) {
    const bool byTime = candidate.fits && !wishes.fallback;
    return std::tuple(candidate.strategy != wishes.forced, candidate.obstacle != nullptr,
                      candidate.strategy != wishes.fallback, !byTime,
                      !byTime && candidate.cost.plannedWorkspace > 0,
                      byTime ? candidate.microseconds : candidate.cost.workspace);
  });
  chosen = best - candidates.begin();
}

std::string Choice::explain() const {
  const bool allFit = llvm::all_of(
      candidates, [](const Candidate &candidate) { return candidate.obstacle || candidate.fits; });
  const char *reason = "none needs less workspace";
  if (wishes.forced)
    reason = "it was asked for";
  else if (wishes.fallback)
    reason = "the program did not fit the workspace limit otherwise";
  else if (candidates[chosen].fits)
    reason = allFit ? "none costs less" : "none that fits the workspace limit costs less";
  std::string text = llvm::formatv("by the strategy {0}, because {1}", strategy().name, reason);
  if (ops > 1)
    text += llvm::formatv("; the costs are for all {0} ops with this index", ops);
  for (const Candidate &candidate : candidates) {
    text += llvm::formatv("\n  {0}: ", candidate.strategy->name);
    if (candidate.obstacle) {
      text += llvm::formatv("does not apply: {0}", candidate.obstacle);
      continue;
    }
    const Cost &cost = candidate.cost;
    // Between two exchanges on a rail, a visit is part of those.
    const double collectives = cost.collectives > 0 ? cost.collectives : cost.visits;
    const std::string network =
        cost.networkMessages > 0
            ? llvm::formatv("; {0:F0} bytes come from other nodes, in {1:F0} messages",
                            cost.networkBytes, cost.networkMessages)
                  .str()
            : "";
    text += llvm::formatv(
        "about {0:F1} us: {1:F0} collective{2}, {3:F0} bytes reach a rank, {4}{5:F0} bytes of "
        "workspace{6}{7}",
        candidate.microseconds, collectives, collectives == 1 ? "" : "s",
        cost.bytesReceived + cost.bytesRead, cost.plannedWorkspace > 0 ? "at most " : "",
        cost.workspace + cost.plannedWorkspace, candidate.fits ? "" : ", over the limit", network);
  }
  return text;
}

} // namespace shardroute
