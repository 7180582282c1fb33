#include "shardroute/Runtime/Plan/Alone.h"

#include "Plan/PreparedProgram.h"
#include "shardroute/Core/Errors.h"

namespace shardroute::runtime {

Status PreparedProgram::prepareAlone(int64_t number) {
  Status needsPeers(StatusCode::Unavailable, "all ranks must prepare this plan together");
  const Code &code = *program_->code;
  Communicator &world = rank_->communicator();
  SHARDROUTE_TRY(rank_->health());
  if (code.prepare || !invariants_.empty() || rank_->device().prefersGraphs() ||
      !world.knowsNodes())
    return needsPeers;
  SHARDROUTE_TRY(allocate());
  if (code.windowBytes > 0 && code.windowBytes > (*world.peerMemory())->reservedBytes())
    return needsPeers;
  kept_.isPreparing = false;
  if (!world.hasLinksFor([&] { issueWithoutTensors(); }))
    return needsPeers;
  // Apart from the numbers of other plans, and from the small ones of calls that have no plan.
  numberInWorld_ = -1 - number;
  return kept_.visits.allocateTallies(rank_->device());
}

Result<Plan> prepareAlone(const World &world, std::shared_ptr<const RankProgram> program,
                          int64_t number) {
  auto prepared = std::make_unique<PreparedProgram>(world.impl(), std::move(program));
  SHARDROUTE_TRY(prepared->prepareAlone(number));
  return Plan(std::move(prepared));
}

} // namespace shardroute::runtime
