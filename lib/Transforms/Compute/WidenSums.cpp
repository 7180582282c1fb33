#include "Compute/WidenSums.h"

#include "Compute/Structured.h"

using namespace mlir;

namespace shardroute {

#define GEN_PASS_DEF_WIDENSUMSPASS
#include "shardroute/Transforms/Passes.h.inc"

namespace {

/// The type in which an output is summed, or null if that is its own.
Type accumulatorOf(linalg::LinalgOp op, unsigned number, bool widenF32) {

  Type type = getElementTypeOrSelf(op->getResult(number));
  if (op.getNumReductionLoops() == 0 || !isa_and_nonnull<arith::AddFOp>(combinerOf(op, number)))
    return nullptr;
  Type wide = summingType(type, widenF32);
  return wide == type ? nullptr : wide;
}

/// A fill stays one, so that it can still be made in any placement.
Value widened(ImplicitLocOpBuilder &builder, Value tensor, Type wide) {
  const ShapedType type = cast<ShapedType>(tensor.getType()).clone(wide);
  auto fill = tensor.getDefiningOp<linalg::FillOp>();
  if (!fill || fill.value().getType() != getElementTypeOrSelf(tensor) || !type.hasStaticShape())
    return arith::ExtFOp::create(builder, type, tensor);
  return linalg::FillOp::create(builder, builder.createOrFold<arith::ExtFOp>(wide, fill.value()),
                                emptyTensor(builder, type))
      .getResult(0);
}

struct WidenSumsPass : impl::WidenSumsPassBase<WidenSumsPass> {
  using Base::Base;

  void runOnOperation() override {
    FailureOr<bool> widenF32 = parseAccumulator(getOperation(), accumulator);
    if (failed(widenF32))
      return signalPassFailure();
    getOperation().walk([&](linalg::LinalgOp op) { widenSums(op, *widenF32); });
  }
};

} // namespace

void widenSums(linalg::LinalgOp op, bool widenF32) {
  ImplicitLocOpBuilder builder(op.getLoc(), op);
  SmallVector<Value> inits = op.getDpsInits();
  SmallVector<std::pair<unsigned, Value>> terms;
  for (unsigned number : llvm::seq(op->getNumResults())) {
    if (Type wide = accumulatorOf(op, number, widenF32)) {
      inits[number] = widened(builder, inits[number], wide);
      terms.emplace_back(number, termOf(op, number));
    }
  }
  if (terms.empty())
    return;

  auto summing =
      linalg::GenericOp::create(builder, ValueRange(inits).getTypes(), op.getDpsInputs(), inits,
                                op.getIndexingMapsArray(), op.getIteratorTypesArray());
  summing.getRegion().takeBody(op->getRegion(0));
  SmallVector<Value> results = summing.getResults();
  for (auto [number, term] : terms) {
    BlockArgument sum = summing.getRegionOutputArgs()[number];
    Operation *add = *sum.user_begin();
    Type wide = getElementTypeOrSelf(inits[number]);
    ImplicitLocOpBuilder inBody(add->getLoc(), add);
    sum.setType(wide);
    add->setOperands({sum, arith::ExtFOp::create(inBody, wide, term)});
    add->getResult(0).setType(wide);
    results[number] =
        arith::TruncFOp::create(builder, op->getResult(number).getType(), results[number]);
  }
  op->replaceAllUsesWith(results);
  op.erase();
}

} // namespace shardroute
