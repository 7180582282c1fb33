#include "Schedule.h"

#include "shardroute/Dialect/Queries.h"
#include "shardroute/Runtime/Errors.h"

using namespace mlir;

namespace shardroute::jit {

std::vector<std::string> describeSchedule(ModuleOp module) {
  std::vector<std::string> schedule;
  module.walk([&](CollectiveOpInterface collective) {
    llvm::raw_string_ostream step(schedule.emplace_back());
    step << collective->getName();
    auto op = dyn_cast<TransferOpInterface>(*collective);
    if (!op)
      return;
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
