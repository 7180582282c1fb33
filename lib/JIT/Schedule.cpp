#include "Schedule.h"

#include "shardroute/Core/Errors.h"
#include "shardroute/Dialect/Queries.h"
#include "shardroute/Dialect/Resharding.h"

using namespace mlir;

namespace shardroute::jit {

std::vector<runtime::ScheduleEntry> describeSchedule(ModuleOp module) {
  std::vector<runtime::ScheduleEntry> schedule;
  module.walk([&](CollectiveOpInterface collective) {
    auto reshard = dyn_cast<ReshardOp>(*collective);
    // Some ranks may have dropped one that has no exchange.
    if (reshard && stepsOf(reshard).axes.empty())
      return;
    llvm::raw_string_ostream step(schedule.emplace_back().text);
    step << collective->getName();
    if (reshard)
      step << " of " << describeReshard(reshard);
    if (auto halo = dyn_cast<HaloOp>(*collective))
      step << " of " << describeReshard(halo);
    if (auto jagged = dyn_cast<JaggedAllToAllOp>(*collective)) {
      AxisAttr axis = jagged.getAxis();
      schedule.back().axes = axisNumbers(lookupMesh(jagged, axis.getMesh()), axis);
      step << " of " << jagged->getOperandTypes() << " to features "
           << listToString(jagged.getFeatures()) << " with capacity " << jagged.getBucketCapacity();
    }
    auto op = dyn_cast<TransferOpInterface>(*collective);
    if (!op)
      return;
    schedule.back().axes = axisNumbers(lookupMesh(op, op.getAxis().getMesh()), op.getAxis());
    ResolvedTransfer transfer = *resolveTransfer(op);
    step << " of " << op.getInput().getType().clone(transfer.wholeShape);
    if (transfer.from)
      step << " from " << toString(Placement::shard(transfer.from->dim, transfer.from->sizes));
    if (transfer.to)
      step << " to " << toString(Placement::shard(transfer.to->dim, transfer.to->sizes));
  });
  return schedule;
}

} // namespace shardroute::jit
