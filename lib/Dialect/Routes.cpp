#include "shardroute/Dialect/Routes.h"

#include <mlir/Dialect/Tensor/IR/Tensor.h>
#include <mlir/Interfaces/ControlFlowInterfaces.h>

using namespace mlir;

namespace shardroute {
namespace {

/// The casts may not have been verified yet, and may even form a cycle.
Value withoutCasts(Value value) {
  for (llvm::SmallPtrSet<Operation *, 4> seen;;) {
    Operation *cast = value.getDefiningOp();
    if (!isa_and_nonnull<tensor::CastOp>(cast) || cast->getNumOperands() != 1 ||
        !seen.insert(cast).second)
      return value;
    value = cast->getOperand(0);
  }
}

/// What the function that `link` names returns for an argument that has `mark`. Such arguments are
/// its last results, in order. Verifiers ask this, so it takes nothing about either for granted.
Value returnedAs(Value value, StringRef mark, StringRef link) {
  auto argument = dyn_cast<BlockArgument>(value);
  auto function = argument ? dyn_cast<FunctionOpInterface>(argument.getOwner()->getParentOp())
                           : FunctionOpInterface();
  if (!function || !argument.getOwner()->isEntryBlock() ||
      !function.getArgAttr(argument.getArgNumber(), mark))
    return {};
  auto name = function->getAttrOfType<FlatSymbolRefAttr>(link);
  auto maker = name ? SymbolTable::lookupNearestSymbolFrom<FunctionOpInterface>(function, name)
                    : FunctionOpInterface();
  if (!maker || maker.empty() || maker.front().empty())
    return {};
  const unsigned fromEnd =
      llvm::count_if(llvm::seq(argument.getArgNumber(), function.getNumArguments()),
                     [&](unsigned later) { return function.getArgAttr(later, mark) != nullptr; });
  Operation &exit = maker.front().back();
  return exit.hasTrait<OpTrait::ReturnLike>() && fromEnd <= exit.getNumOperands()
             ? exit.getOperand(exit.getNumOperands() - fromEnd)
             : Value();
}

} // namespace

Value originOf(Value value) {
  value = withoutCasts(value);
  if (Value kept = returnedAs(value, attr::residual, attr::forward))
    value = withoutCasts(kept);
  Value prepared = returnedAs(value, attr::state, attr::prepare);
  return prepared ? withoutCasts(prepared) : value;
}

BucketOp bucketOf(Value value) {
  Operation *maker = originOf(value).getDefiningOp();
  if (auto ask = dyn_cast_or_null<AskOp>(maker))
    maker = originOf(ask.getBuckets()).getDefiningOp();
  else if (auto arrange = dyn_cast_or_null<ArrangeOp>(maker))
    maker = originOf(arrange.getBuckets()).getDefiningOp();
  return dyn_cast_or_null<BucketOp>(maker);
}

BucketTables::BucketTables(ArrayRef<int64_t> rows, ArrayRef<int64_t> requests,
                           ArrayRef<int64_t> capacities)
    : ranks_(std::ssize(rows)) {
  // Every verifier of a route comes here, so this copies no table.
  words_.resize(rows.size() + requests.size() + capacities.size() + 3);
  auto append = [next = words_.data()](ArrayRef<int64_t> table) mutable {
    int64_t most = 0, sum = 0;
    for (int64_t entry : table) {
      most = std::max(most, entry);
      *++next = sum += entry;
    }
    ++next;
    return std::pair(most, sum);
  };
  const auto [mostRows, allRows] = append(rows);
  const auto [mostPositions, allPositions] = append(requests);
  const auto [mostCapacity, allCapacity] = append(capacities);
  int64_t places = mostRows, outgoingUnits = 0;
  for (int64_t owned : rows) {
    places += std::min(owned, mostCapacity);
    outgoingUnits += std::min(2 * std::min(owned, mostCapacity), mostPositions);
  }
  const int64_t incomingUnits = std::min(allPositions, 2 * allCapacity);
  mostSlots_ =
      mostPositions + std::max({std::min(places, allRows), outgoingUnits, incomingUnits}) + 1;
}

Shape nodeRowsOf(ArrayRef<int64_t> rows, int64_t perNode) {
  Shape ofNodes;
  for (; !rows.empty(); rows = rows.drop_front(perNode))
    ofNodes.push_back(total(rows.take_front(perNode)));
  return ofNodes;
}

int64_t mostNodeEntries(ArrayRef<int64_t> rows, ArrayRef<int64_t> requests,
                        ArrayRef<int64_t> capacities, int64_t perNode, bool widens) {
  const int64_t positions = *llvm::max_element(requests);
  const int64_t bucket =
      std::min(*llvm::max_element(capacities), std::ranges::max(nodeRowsOf(rows, perNode)));
  const int64_t fromEach = widens ? std::min(2 * bucket, positions) : bucket;
  return positions + (std::ssize(rows) / perNode - 1) * std::min<int64_t>(fromEach, INT32_MAX);
}

} // namespace shardroute
