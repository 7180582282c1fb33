#include "Support/Support.h"

#include <mlir/IR/IRMapping.h>

using namespace mlir;

namespace shardroute {

#define GEN_PASS_DEF_SPLITBACKWARDPASS
#include "shardroute/Transforms/Passes.h.inc"

namespace {

/// Whether the op routes, communicates or reports a fault, or holds one that does.
bool usesRuntime(Operation &op) {
  return op.walk([](ShapedOpInterface) { return WalkResult::interrupt(); }).wasInterrupted();
}

/// Whether keeping the value would cost more than making it again. A residual holds no scalars.
bool isRemade(Value value) {
  Operation *op = value.getDefiningOp();
  if (auto structured = dyn_cast<linalg::LinalgOp>(op))
    return llvm::hasSingleElement(*structured.getBlock());
  return !isa<TensorType>(value.getType()) ||
         isa<arith::ConstantOp, tensor::CastOp, tensor::CollapseShapeOp, tensor::EmptyOp,
             tensor::ExpandShapeOp>(op);
}

class Splitter {
public:
  explicit Splitter(func::FuncOp function)
      : forward(function), exit(returnOf(function)),
        builder(function.getLoc(), function.getContext()), cotangents(function.getNumArguments()),
        gradients(function.getNumResults()) {
    for (unsigned number : llvm::seq(function.getNumArguments()))
      cotangents[number] = function.getArgAttr(number, attr::adjointOf) != nullptr;
    for (unsigned number : llvm::seq(function.getNumResults()))
      gradients[number] = function.getResultAttr(number, attr::adjointOf) != nullptr;
  }

  LogicalResult run() {
    if (failed(findForwardOps()))
      return failure();
    findBackwardOps();
    buildBackward();
    trimForward();
    return success();
  }

private:
  /// Routes and exchanges are made as early as they can be. Local compute waits for its first
  /// user, with which it may fuse.
  LogicalResult findForwardOps() {
    DenseSet<Value> late, needed;
    for (unsigned number : cotangents.set_bits())
      late.insert(forward.getArgument(number));
    auto isLate = [&](Operation &op) {
      return llvm::any_of(inputsOf(&op), [&](Value used) { return late.contains(used); });
    };
    for (Operation &op : forward.front().without_terminator())
      if (isLate(op))
        late.insert_range(op.getResults());

    for (auto [number, result] : llvm::enumerate(exit->getOperands())) {
      if (gradients[number])
        continue;
      if (late.contains(result))
        return exit->emitError() << "result " << number << " depends on a cotangent, but is not "
                                 << "marked as a gradient by " << attr::adjointOf;
      needed.insert(result);
    }
    for (Operation &op : llvm::reverse(forward.front().without_terminator())) {
      if (llvm::any_of(op.getResults(), [&](Value result) { return needed.contains(result); }) ||
          (usesRuntime(op) && !isLate(op))) {
        forwardOps.insert(&op);
        needed.insert_range(inputsOf(&op));
      }
    }
    return success();
  }

  void findBackwardOps() {
    DenseSet<Value> needed;
    for (unsigned number : gradients.set_bits())
      needed.insert(exit->getOperand(number));
    auto mustRemake = [&](Value result) { return needed.contains(result) && isRemade(result); };
    for (Operation &op : llvm::reverse(forward.front().without_terminator())) {
      if (!forwardOps.contains(&op) || llvm::any_of(op.getResults(), mustRemake)) {
        backwardOps.push_back(&op);
        needed.insert_range(inputsOf(&op));
      } else {
        llvm::copy_if(op.getResults(), std::back_inserter(residual),
                      [&](Value result) { return needed.contains(result); });
      }
    }
    for (auto [number, argument] : llvm::enumerate(forward.getArguments()))
      if (needed.contains(argument) && !cotangents[number] &&
          !forward.getArgAttr(number, attr::state))
        residual.push_back(argument);
  }

  DictionaryAttr residualMark() {
    return builder.getDictionaryAttr(builder.getNamedAttr(attr::residual, builder.getUnitAttr()));
  }

  void buildBackward() {
    auto backward = func::FuncOp::create(forward.getLoc(), (forward.getName() + "_backward").str(),
                                         builder.getFunctionType({}, {}));
    backward->setDiscardableAttrs(forward->getDiscardableAttrDictionary());
    backward->setAttr(attr::forward, FlatSymbolRefAttr::get(forward.getSymNameAttr()));
    SymbolTable(forward->getParentOp()).insert(backward, std::next(forward->getIterator()));
    builder.setInsertionPointToEnd(backward.addEntryBlock());

    IRMapping mapping;
    SmallVector<DictionaryAttr> argumentAttributes, resultAttributes;
    auto addArgument = [&](Value value, DictionaryAttr attributes) {
      mapping.map(value, backward.front().addArgument(value.getType(), value.getLoc()));
      argumentAttributes.push_back(attributes);
    };
    for (unsigned number : cotangents.set_bits())
      addArgument(forward.getArgument(number), forward.getArgAttrDict(number));
    for (Value value : residual)
      addArgument(value, residualMark());
    for (auto [number, argument] : llvm::enumerate(forward.getArguments()))
      if (forward.getArgAttr(number, attr::state))
        addArgument(argument, forward.getArgAttrDict(number));

    for (Operation *op : llvm::reverse(backwardOps))
      builder.clone(*op, mapping);
    SmallVector<Value> results;
    for (unsigned number : gradients.set_bits()) {
      results.push_back(mapping.lookup(exit->getOperand(number)));
      resultAttributes.push_back(forward.getResultAttrDict(number));
    }
    func::ReturnOp::create(builder, exit->getLoc(), results);
    updateFunctionType(backward);
    backward.setAllArgAttrs(argumentAttributes);
    backward.setAllResultAttrs(resultAttributes);
  }

  void trimForward() {
    exit->eraseOperands(gradients);
    (void)forward.eraseResults(gradients);
    SmallVector<DictionaryAttr> attributes;
    forward.getAllResultAttrs(attributes);
    attributes.append(residual.size(), residualMark());
    exit->insertOperands(exit->getNumOperands(), residual);
    updateFunctionType(forward);
    forward.setAllResultAttrs(attributes);
    for (Operation *op : backwardOps)
      if (!forwardOps.contains(op))
        op->erase();
    (void)forward.eraseArguments(cotangents);
  }

  func::FuncOp forward;
  Operation *exit;
  ImplicitLocOpBuilder builder;
  /// Which of the arguments and results are such.
  BitVector cotangents, gradients;
  DenseSet<Operation *> forwardOps;
  /// The last comes first.
  SmallVector<Operation *> backwardOps;
  SmallVector<Value> residual;
};

LogicalResult splitBackward(func::FuncOp function) {
  if (!perRankMesh(function) || function->hasAttr(attr::rank))
    return function.emitError() << "@" << function.getName() << " must be one function for all "
                                << "ranks; run this after shard-partition, before shard-specialize";
  return backwardOf(function) ? success() : Splitter(function).run();
}

struct SplitBackwardPass : impl::SplitBackwardPassBase<SplitBackwardPass> {
  void runOnOperation() override {
    if (failed(forEachEntry(getOperation(), splitBackward)))
      signalPassFailure();
  }
};

} // namespace
} // namespace shardroute
