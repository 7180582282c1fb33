#include "Intake/VerifySize.h"

#include "Support/Support.h"

#include <llvm/ADT/SCCIterator.h>
#include <mlir/Analysis/CallGraph.h>

using namespace mlir;

namespace shardroute {
namespace {

/// As in numpy.
constexpr int64_t maxDimensions = 64;
constexpr int64_t maxOps = int64_t{1} << 20;
/// The time to compile doubles with each loop that carries a tensor.
constexpr int64_t maxRegionDepth = 16;
constexpr int64_t maxCallDepth = 256;

/// Of a function whose calls are inlined.
struct Size {
  int64_t ops = 0, regionDepth = 0, callDepth = 0, dimensions = 0;
};

/// A callee that has no size yet is recursive or has no body, which a later pass refuses.
Size measure(func::FuncOp function, const DenseMap<StringAttr, Size> &callees) {
  Size size{.dimensions = mostDimensions(function.getArgumentTypes())};
  int64_t depth = 0;
  auto visit = [&](Operation *op, const WalkStage &stage) {
    if (stage.isBeforeAllRegions()) {
      auto call = dyn_cast<func::CallOp>(op);
      const Size callee = call ? callees.lookup(call.getCalleeAttr().getAttr()) : Size();
      size.ops += 1 + callee.ops;
      size.regionDepth = std::max(size.regionDepth, depth + callee.regionDepth);
      size.callDepth = std::max(size.callDepth, call ? 1 + callee.callDepth : 0);
      size.dimensions = std::max(size.dimensions, mostDimensions(op->getResultTypes()));
      ++depth;
    }
    if (stage.isAfterAllRegions())
      --depth;
  };
  for (Operation &op : function.getOps())
    op.walk(visit);
  return size;
}

LogicalResult verifySize(func::FuncOp function, const Size &size) {
  auto within = [&](int64_t found, int64_t limit, StringRef before, StringRef after) {
    if (found > limit)
      emitError(function.getLoc()) << "@" << function.getName() << before << found << after
                                   << ", but the limit is " << limit;
    return found <= limit;
  };
  return success(within(size.dimensions, maxDimensions, " has a tensor of ", " dimensions") &&
                 within(size.ops, maxOps, " has ", " ops with those that it calls") &&
                 within(size.regionDepth, maxRegionDepth, " nests regions ", " deep") &&
                 within(size.callDepth, maxCallDepth, " nests calls ", " deep"));
}

struct VerifySizePass : PassWrapper<VerifySizePass, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(VerifySizePass)

  void runOnOperation() override {
    // The inliner would crash on the regions of one.
    auto refuseUnknown = [](Operation *op) -> WalkResult {
      if (op->isRegistered())
        return WalkResult::advance();
      return emitError(op->getLoc())
             << op->getName() << " is not supported: its dialect is unknown";
    };
    if (getOperation().walk<WalkOrder::PreOrder>(refuseUnknown).wasInterrupted())
      return signalPassFailure();
    const CallGraph &graph = getAnalysis<CallGraph>();
    DenseMap<StringAttr, Size> sizes;
    // Callees come first, so each size is within the limits before it is added to another.
    for (auto component = llvm::scc_begin(&graph); !component.isAtEnd(); ++component) {
      for (const CallGraphNode *node : *component) {
        auto function = node->isExternal()
                            ? nullptr
                            : dyn_cast<func::FuncOp>(node->getCallableRegion()->getParentOp());
        if (!function)
          continue;
        const Size size = measure(function, sizes);
        if (failed(verifySize(function, size)))
          return signalPassFailure();
        sizes[function.getNameAttr()] = size;
      }
    }
    markAllAnalysesPreserved();
  }
};

} // namespace

std::unique_ptr<Pass> createVerifySizePass() { return std::make_unique<VerifySizePass>(); }

} // namespace shardroute
