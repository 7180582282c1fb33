#include "Strategies/Strategy.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/FormatVariadic.h>

using namespace mlir;

namespace shardroute {

#define GEN_PASS_DEF_LOWERINDEXOPSPASS
#include "shardroute/Transforms/Passes.h.inc"

namespace {

struct LowerIndexOpsPass : impl::LowerIndexOpsPassBase<LowerIndexOpsPass> {
  using Base::Base;

  void runOnOperation() override {
    FailureOr<bool> widenF32 = parseAccumulator(getOperation(), accumulator);
    auto lowerFunction = [&](func::FuncOp function) -> LogicalResult {
      if (!perRankMesh(function))
        return function.emitError()
               << "@" << function.getName() << " is on whole tensors; run shard-partition first";
      function.walk([&](IndexOpInterface op) { lower(op, Access(op, *widenF32)); });
      return success();
    };
    if (failed(widenF32) || failed(findCandidates()) ||
        failed(forEachFunction(getOperation(), lowerFunction)))
      signalPassFailure();
  }

  LogicalResult findCandidates() {
    candidates = llvm::filter_to_vector(strategies(), [&](const Strategy &known) {
      return strategy == "auto" || strategy == known.name;
    });
    if (!candidates.empty())
      return success();
    auto names =
        llvm::map_range(strategies(), [](const Strategy &known) { return StringRef(known.name); });
    return emitError(UnknownLoc::get(&getContext()))
           << "unknown strategy '" << strategy.getValue() << "'; choose from auto, "
           << llvm::join(names, ", ");
  }

  void lower(IndexOpInterface op, const Access &access) {
    if (access.rows.front() == ShapedType::kDynamic)
      return;
    ImplicitLocOpBuilder builder(op.getLoc(), op);
    Value result = emit(builder, access);
    if (Type declared = op->getResult(0).getType(); result.getType() != declared)
      result = tensor::CastOp::create(builder, declared, result);
    op->getResult(0).replaceAllUsesWith(result);
    op.erase();
  }

  Value emit(ImplicitLocOpBuilder &builder, const Access &access) {
    StringRef what = access.addends ? "add" : "gather";
    // With a replicated index, each owner adds what falls to it, so every position counts once.
    if (access.ranks() == 1 || (access.addends && access.requests.empty())) {
      if (explain)
        emitRemark(builder.getLoc()) << what << " needs no exchange: each rank uses its own rows";
      return emitLocal(builder, access);
    }
    const Strategy &chosen = *std::ranges::min_element(
        candidates, {}, [&](const Strategy &known) { return known.bytesReceived(access); });
    if (explain)
      emitRemark(builder.getLoc()) << llvm::formatv(
          "{0} by the strategy {1}, because {2}: up to {3:F0} bytes reach a rank", what,
          chosen.name, strategy == "auto" ? "none moves less" : "it was asked for",
          chosen.bytesReceived(access));
    return access.addends ? chosen.emitAdd(builder, access) : chosen.emitGather(builder, access);
  }

  SmallVector<Strategy> candidates;
};

} // namespace
} // namespace shardroute
