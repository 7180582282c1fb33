// The steps that a rank takes on its own rows, whichever way the requests reached it.

#include "Routing/Strategies/Strategy.h"

using namespace mlir;

namespace shardroute {
namespace {

bool isAlone(OpBuilder &builder) {
  auto function = builder.getBlock()->getParent()->getParentOfType<func::FuncOp>();
  return productOrDynamic(lookupMesh(function, perRankMesh(function)).getSizes()) == 1;
}

} // namespace

void emitCheck(ImplicitLocOpBuilder &builder, const Access &access, Value faults) {
  CheckOp::create(builder, faults, total(access.rows), access.wrap);
}

Value emitSum(ImplicitLocOpBuilder &builder, const Access &access, Value slots, Value addends) {
  Value order = withInferredTypes(
      SortOp::create(builder, slots.getType(), slots, access.axis, access.rows, access.wrap));
  return build<AccumulateOp>(builder, access.table, order, addends, access.dim, access.widenF32());
}

Value emitWholeSlots(ImplicitLocOpBuilder &builder, const Access &access) {
  const Shape whole = {total(access.rows)};
  Type slots = access.slotsFor(std::max(whole[0], std::ranges::max(access.positions())));
  auto located = withInferredTypes(
      LocateOp::create(builder, slots, slots, access.index, nullptr, whole, access.ignore));
  emitCheck(builder, access, located.getFaults());
  return located.getSlots();
}

Cost wholeSlotsCost(const Access &access) {
  const Load load(access);
  return {.steps = Cost::scanSteps * load.positions,
          .workspace = load.positions * load.slotBytes,
          .launches = 4};
}

Value emitLocal(ImplicitLocOpBuilder &builder, const Access &access) {
  if (!access.updates && access.setting.backend->device == kDLCUDA && isAlone(builder))
    return build<LookupOp>(builder, access.table, access.index, access.dim, access.wrap,
                           access.ignore);
  Type slots = access.slotsType();
  auto located = withInferredTypes(LocateOp::create(builder, slots, slots, access.index,
                                                    access.axis, access.rows, access.ignore));
  emitCheck(builder, access, located.getFaults());
  if (access.updates)
    return emitSum(builder, access, located.getSlots(), access.updates);
  return build<TakeOp>(builder, access.table, located.getSlots(), access.dim, access.wrap,
                       /*zero_filler=*/true);
}

} // namespace shardroute
