#include "Fusion/CounterTests.h"
#include "Fusion/FusionChoice.h"
#include "Fusion/Pointwise.h"
#include "Support/Structured.h"

using namespace mlir;

namespace shardroute {

#define GEN_PASS_DEF_FUSEPASS
#include "shardroute/Transforms/Passes.h.inc"

namespace {

/// Rewrites an `arith` or `math` op whose operands are all tensors, or a splat, in linalg.
void makeStructured(Operation *op) {
  ImplicitLocOpBuilder builder(op->getLoc(), op);
  auto empties = [&] {
    return llvm::map_to_vector(op->getResultTypes(),
                               [&](Type type) { return emptyTensor(builder, type); });
  };
  Operation *replacement = nullptr;
  if (auto splat = dyn_cast<tensor::SplatOp>(op)) {
    replacement = linalg::FillOp::create(builder, splat.getInput(), empties());
  } else if (OpTrait::hasElementwiseMappableTraits(op) &&
             llvm::all_of(op->getOperandTypes(), llvm::IsaPred<RankedTensorType>)) {
    const int64_t rank = cast<ShapedType>(op->getOperand(0).getType()).getRank();
    replacement =
        linalg::GenericOp::create(builder, op->getResultTypes(), op->getOperands(), empties(),
                                  SmallVector(op->getNumOperands() + op->getNumResults(),
                                              builder.getMultiDimIdentityMap(rank)),
                                  SmallVector(rank, utils::IteratorType::parallel),
                                  [&](OpBuilder &inBody, Location loc, ValueRange elements) {
                                    Operation *scalar = inBody.clone(*op);
                                    scalar->setOperands(elements.take_front(op->getNumOperands()));
                                    for (Value result : scalar->getResults())
                                      result.setType(getElementTypeOrSelf(result));
                                    linalg::YieldOp::create(inBody, loc, scalar->getResults());
                                  });
  } else {
    return;
  }
  op->replaceAllUsesWith(replacement);
  op->erase();
}

void dropIfEmpty(linalg::LinalgOp op) {
  if (!op.hasPureTensorSemantics() || !llvm::is_contained(op.getStaticLoopRanges(), 0))
    return;
  op->replaceAllUsesWith(op.getDpsInits());
  op.erase();
}

/// Builds the one `linalg.generic` for a root and all that is inlined into it. Every position is a
/// function of its loops.
class NestBuilder {
public:
  NestBuilder(linalg::LinalgOp root, const FusionChoice &plan)
      : root(root), plan(plan), extents(loopsOfRoot(root)), before(root.getLoc(), root),
        inBody(root.getLoc(), root.getContext()) {
    inBody.setInsertionPointToEnd(body.get());
  }

  void replaceRoot() {
    AffineMap loops = before.getMultiDimIdentityMap(extents.size());
    SmallVector<Value> inits = root.getDpsInits(), outputs;
    for (Value init : inits)
      outputs.push_back(body->addArgument(getElementTypeOrSelf(init), init.getLoc()));
    SmallVector<AffineMap> outputMaps = {loops};
    SmallVector iterators(extents.size(), utils::IteratorType::parallel);
    if (isPointwise(root)) {
      linalg::YieldOp::create(inBody, compute(root, loops));
      // A slice is kept, so that an `insert_slice` of the result finds it in place.
      if (!inits[0].getDefiningOp<tensor::ExtractSliceOp>() || plan.inlined.contains(inits[0]))
        inits[0] = emptyTensor(before, inits[0].getType());
    } else {
      linalg::YieldOp::create(inBody, clonePass(root, loops, outputs));
      outputMaps = llvm::to_vector(ArrayRef(root.getIndexingMapsArray()).take_back(inits.size()));
      iterators = root.getIteratorTypesArray();
      stateAllExtents(outputMaps);
    }
    llvm::append_range(maps, outputMaps);
    auto fused =
        linalg::GenericOp::create(before, root->getResultTypes(), inputs, inits, maps, iterators);
    fused.getRegion().push_back(body.release());
    root->replaceAllUsesWith(fused);
  }

private:
  Value elementOf(Value tensor, AffineMap position) {
    if (!isa<TensorType>(tensor.getType()))
      return tensor;
    if (Value known = elements.lookup({tensor, position}))
      return known;
    Operation *producer = tensor.getDefiningOp();
    Value element;
    if (!plan.inlined.contains(tensor))
      element = addInput(tensor, position);
    else if (auto structured = dyn_cast<linalg::LinalgOp>(producer))
      element = compute(structured, position);
    else
      element = elementOf(producer->getOperand(0), sourcePositions(producer).compose(position));
    return elements[{tensor, position}] = element;
  }

  Value compute(linalg::LinalgOp op, AffineMap position) {
    OpOperand *init = op.getDpsInitOperand(0);
    Value element =
        op.payloadUsesValueFromOperand(init) ? elementOf(init->get(), position) : nullptr;
    for (AffineMap loops : passesFor(op, position))
      element = clonePass(op, loops, element).front();
    return element;
  }

  /// One pass through the op's body, which finds `outputs` in its outputs.
  SmallVector<Value> clonePass(linalg::LinalgOp op, AffineMap loops, ArrayRef<Value> outputs) {
    IRMapping values;
    values.map(op.getRegionOutputArgs(), outputs);
    for (OpOperand *input : op.getDpsInputOperands())
      if (op.payloadUsesValueFromOperand(input))
        values.map(op.getMatchingBlockArgument(input),
                   elementOf(input->get(), op.getMatchingIndexingMap(input).compose(loops)));
    for (Operation &step : op.getBlock()->without_terminator())
      if (auto index = dyn_cast<linalg::IndexOp>(step))
        values.map(index.getResult(),
                   valueInBody(inBody, extents.size(), loops.getResult(index.getDim())));
      else
        inBody.clone(step, values);
    return llvm::map_to_vector(op.getBlock()->getTerminator()->getOperands(),
                               [&](Value yielded) { return values.lookupOrDefault(yielded); });
  }

  Value addInput(Value tensor, AffineMap position) {
    // Linalg wants a loop that indexes a dimension by itself to cover all of it.
    auto type = cast<RankedTensorType>(tensor.getType());
    SmallVector<int64_t> covered(type.getShape());
    for (auto [extent, expression] : llvm::zip_equal(covered, position.getResults()))
      if (auto loop = dyn_cast<AffineDimExpr>(expression))
        extent = extents[loop.getPosition()];
    if (type.getShape() != ArrayRef(covered))
      tensor = frontOf(tensor, type.clone(covered));
    inputs.push_back(tensor);
    maps.push_back(position);
    return body->insertArgument(inputs.size() - 1, type.getElementType(), tensor.getLoc());
  }

  Value frontOf(Value tensor, RankedTensorType type) {
    Value &front = fronts[{tensor, type}];
    if (!front)
      front = tensor::ExtractSliceOp::create(before, type, tensor, ValueRange(), ValueRange(),
                                             ValueRange(), Shape(type.getRank(), 0),
                                             type.getShape(), Shape(type.getRank(), 1));
    return front;
  }

  /// Linalg takes each loop's extent from an operand, and the one that had it may be inlined.
  void stateAllExtents(ArrayRef<AffineMap> outputMaps) {
    for (auto [number, extent] : llvm::enumerate(extents)) {
      AffineExpr loop = before.getAffineDimExpr(number);
      auto states = [&](AffineMap map) { return llvm::is_contained(map.getResults(), loop); };
      if (llvm::none_of(maps, states) && llvm::none_of(outputMaps, states))
        addInput(emptyTensor(before, RankedTensorType::get({extent}, before.getI8Type())),
                 AffineMap::get(extents.size(), 0, loop));
    }
  }

  linalg::LinalgOp root;
  const FusionChoice &plan;
  SmallVector<int64_t> extents;
  std::unique_ptr<Block> body = std::make_unique<Block>();
  ImplicitLocOpBuilder before, inBody;
  SmallVector<Value> inputs;
  SmallVector<AffineMap> maps;
  DenseMap<std::pair<Value, AffineMap>, Value> elements;
  DenseMap<std::pair<Value, Type>, Value> fronts;
};

LogicalResult fuse(func::FuncOp function) {
  if (failed(requireStaticTypes(function, "shard-specialize")))
    return failure();
  expandSplatConstants(function);
  function.walk(makeStructured);
  function.walk(dropIfEmpty);
  eraseDeadOps(function);
  FusionChoice plan(function);
  for (linalg::LinalgOp root : plan.roots) {
    ImplicitLocOpBuilder before(root.getLoc(), root);
    // The runtime has a kernel for a fill.
    if (auto fill = dyn_cast<linalg::FillOp>(*root))
      fill.getOutputsMutable().assign(emptyTensor(before, fill.output().getType()));
    else
      NestBuilder(root, plan).replaceRoot();
  }
  function.walk(bypassSelectsThatAlwaysHold);
  eraseDeadOps(function);
  return success();
}

struct FusePass : impl::FusePassBase<FusePass> {
  void runOnOperation() override {
    if (failed(forEachFunction(getOperation(), fuse)))
      signalPassFailure();
  }
};

} // namespace
} // namespace shardroute
