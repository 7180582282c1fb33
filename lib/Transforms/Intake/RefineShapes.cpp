// The arguments get static types and are cast back to their old ones. Patterns then push those
// casts through the function until none is left.

#include "Intake/RefineShapes.h"

#include "Intake/Positions.h"
#include "shardroute/Core/Errors.h"

#include <mlir/Dialect/Arith/Utils/Utils.h>
#include <mlir/Dialect/MemRef/Transforms/Transforms.h>
#include <mlir/IR/Iterators.h>
#include <mlir/Transforms/GreedyPatternRewriteDriver.h>

using namespace mlir;

namespace shardroute {
namespace {

constexpr int foldBenefit = 1000, widenBenefit = foldBenefit + 1, holdBenefit = widenBenefit + 1;

/// Gives a value a new type, while its users keep seeing the old one.
void retype(RewriterBase &rewriter, Value value, Type type) {
  Type old = value.getType();
  if (old == type)
    return;
  value.setType(type);
  rewriter.setInsertionPointAfterValue(value);
  auto cast = tensor::CastOp::create(rewriter, value.getLoc(), old, value);
  rewriter.replaceAllUsesExcept(value, cast, cast);
}

class RefineShapedOp : public OpInterfaceRewritePattern<ShapedOpInterface> {
public:
  RefineShapedOp(MLIRContext *context, bool &contradiction)
      : OpInterfaceRewritePattern(context), contradiction(contradiction) {}

  LogicalResult matchAndRewrite(ShapedOpInterface op, PatternRewriter &rewriter) const override {
    if (contradiction)
      return failure();
    auto operands = llvm::map_to_vector(op->getOperands(), mostStatic);
    bool changed = !llvm::equal(operands, op->getOperands());
    if (changed)
      rewriter.modifyOpInPlace(op, [&] { op->setOperands(operands); });

    SmallVector<RankedTensorType> types;
    contradiction = failed(verifyInferredTypes(op)) || failed(op.inferTypes(types));
    if (contradiction)
      return success(changed);
    for (auto [result, type] : llvm::zip_equal(op->getResults(), types)) {
      if (type == result.getType())
        continue;
      // What was declared may say more than what is inferred so far.
      Shape shape = type.getShape().vec();
      for (auto [extent, declared] :
           llvm::zip(shape, cast<ShapedType>(result.getType()).getShape()))
        extent = extent == ShapedType::kDynamic ? declared : extent;
      changed |= type.clone(shape) != result.getType();
      retype(rewriter, result, type.clone(shape));
    }
    return success(changed);
  }

private:
  bool &contradiction;
};

/// An elementwise op takes the static shape of any operand.
struct RefineElementwise : OpTraitRewritePattern<OpTrait::Elementwise> {
  using OpTraitRewritePattern::OpTraitRewritePattern;

  LogicalResult matchAndRewrite(Operation *op, PatternRewriter &rewriter) const override {
    RankedTensorType known;
    bool open = false;
    for (Value operand : op->getOperands()) {
      auto type = dyn_cast<RankedTensorType>(mostStatic(operand).getType());
      known = type && type.hasStaticShape() ? type : known;
      open |= type && !cast<ShapedType>(operand.getType()).hasStaticShape();
    }
    if (!known || !open)
      return failure();
    for (OpOperand &operand : op->getOpOperands()) {
      if (auto type = dyn_cast<RankedTensorType>(operand.get().getType())) {
        Value cast = tensor::CastOp::create(rewriter, op->getLoc(), type.clone(known.getShape()),
                                            operand.get());
        rewriter.modifyOpInPlace(op, [&] { operand.set(cast); });
      }
    }
    for (Value result : op->getResults())
      retype(rewriter, result, cast<ShapedType>(result.getType()).clone(known.getShape()));
    return success();
  }
};

/// Keeps all other patterns from an op that is to be reported, unless its branch turns out dead.
/// Its users wait too, since they could fold it away.
class HoldMisfit : public RewritePattern {
public:
  explicit HoldMisfit(MLIRContext *context)
      : RewritePattern(MatchAnyOpTypeTag(), holdBenefit, context) {}

  LogicalResult matchAndRewrite(Operation *op, PatternRewriter &) const override {
    auto isMisfit = [](Operation *some) { return some && !verifyFit(some).ok(); };
    auto comesFromMisfit = [&](Value value) { return isMisfit(mostStatic(value).getDefiningOp()); };
    const bool holds =
        isMisfit(op) || (hasHeld && llvm::any_of(op->getOperands(), comesFromMisfit));
    hasHeld |= holds;
    return success(holds);
  }

private:
  mutable bool hasHeld = false;
};

/// A narrow counter could wrap and never end, and upstream counts its steps in its own width.
LogicalResult widenCounter(scf::ForOp op, PatternRewriter &rewriter) {
  Value counter = op.getInductionVar();
  Type narrow = counter.getType(), wide = rewriter.getI64Type();
  if (narrow.isIndex() || narrow == wide)
    return failure();
  ImplicitLocOpBuilder builder(op.getLoc(), rewriter);
  rewriter.modifyOpInPlace(op, [&] {
    for (OpOperand &number : op->getOpOperands().take_front(op.getNumControlOperands()))
      number.set(
          convertScalarToDtype(builder, op.getLoc(), number.get(), wide, op.getUnsignedCmp()));
    op.setUnsignedCmp(false);
    counter.setType(wide);
  });
  builder.setInsertionPointToStart(op.getBody());
  auto narrowed = arith::TruncIOp::create(builder, narrow, counter);
  rewriter.replaceAllUsesExcept(counter, narrowed, narrowed);
  return success();
}

/// Folds in the driver's place. Upstream makes a constant of `xori %a, %a` and the like even if the
/// shape is open, which nothing could then tell. It drops a reshape of rank 1 whatever its extent.
struct FoldUnlessOpen : RewritePattern {
  explicit FoldUnlessOpen(MLIRContext *context)
      : RewritePattern(MatchAnyOpTypeTag(), foldBenefit, context) {}

  LogicalResult matchAndRewrite(Operation *op, PatternRewriter &rewriter) const override {
    if (op->hasTrait<OpTrait::Elementwise>() && !isa<arith::SelectOp>(op))
      if (auto type = dyn_cast<ShapedType>(op->getResult(0).getType());
          type && !type.hasStaticShape())
        return failure();
    SmallVector<Value> results;
    if (isa<tensor::ReshapeOp>(op) || failed(rewriter.tryFold(op, results)))
      return failure();
    if (results.empty())
      rewriter.modifyOpInPlace(op, [] {});
    else
      rewriter.replaceOp(op, results);
    return success();
  }
};

/// A branch's result takes the type that both of its sides turn out to have.
struct RefineIf : OpRewritePattern<scf::IfOp> {
  using OpRewritePattern::OpRewritePattern;

  LogicalResult matchAndRewrite(scf::IfOp op, PatternRewriter &rewriter) const override {
    for (OpResult result : op.getResults()) {
      OpOperand &first = op.thenYield()->getOpOperand(result.getResultNumber());
      OpOperand &second = op.elseYield()->getOpOperand(result.getResultNumber());
      Type type = mostStatic(first.get()).getType();
      if (type == result.getType() || type != mostStatic(second.get()).getType())
        continue;
      for (OpOperand *yielded : {&first, &second})
        rewriter.modifyOpInPlace(yielded->getOwner(),
                                 [&] { yielded->set(mostStatic(yielded->get())); });
      retype(rewriter, result, type);
      return success();
    }
    return failure();
  }
};

/// A value that a loop carries keeps the shape with which it enters.
struct RefineFor : OpRewritePattern<scf::ForOp> {
  using OpRewritePattern::OpRewritePattern;

  LogicalResult matchAndRewrite(scf::ForOp op, PatternRewriter &rewriter) const override {
    for (OpOperand &init : op.getInitArgsMutable()) {
      Value entering = mostStatic(init.get());
      if (entering.getType() == init.get().getType())
        continue;
      BlockArgument carried = op.getTiedLoopRegionIterArg(&init);
      rewriter.modifyOpInPlace(op, [&] { init.set(entering); });
      retype(rewriter, carried, entering.getType());
      retype(rewriter, op.getTiedLoopResult(&init), entering.getType());
      OpOperand *yielded = op.getTiedLoopYieldedValue(carried);
      rewriter.setInsertionPoint(yielded->getOwner());
      Value next = tensor::CastOp::create(rewriter, yielded->getOwner()->getLoc(),
                                          entering.getType(), yielded->get());
      rewriter.modifyOpInPlace(yielded->getOwner(), [&] { yielded->set(next); });
      return success();
    }
    return failure();
  }
};

/// Upstream infers a concatenation's result, but does not look through casts of its operands.
LogicalResult refineConcat(tensor::ConcatOp op, PatternRewriter &rewriter) {
  auto inputs = llvm::map_to_vector(op.getInputs(), mostStatic);
  SmallVector<Type> crossSections;
  for (Value input : inputs) {
    auto type = cast<RankedTensorType>(input.getType());
    Shape shape = type.getShape().vec();
    shape[op.getDim()] = ShapedType::kDynamic;
    crossSections.push_back(type.clone(shape));
  }
  if (llvm::equal(inputs, op.getInputs()) || failed(verifyCompatibleShapes(crossSections)))
    return failure();
  rewriter.modifyOpInPlace(op, [&] { op->setOperands(inputs); });
  return success();
}

LogicalResult bindArguments(func::FuncOp function, ArrayRef<Shape> shapes) {
  IRRewriter rewriter(function.getContext());
  for (auto [argument, shape] : llvm::zip(function.getArguments(), shapes)) {
    auto type = dyn_cast<RankedTensorType>(argument.getType());
    if (!type || failed(verifyCompatibleShape(type.getShape(), shape)))
      return emitError(argument.getLoc())
             << "argument " << argument.getArgNumber() << " is given shape " << listToString(shape)
             << ", but has type " << argument.getType();
    retype(rewriter, argument, type.clone(shape));
  }
  for (BlockArgument argument : function.getArguments())
    if (auto type = dyn_cast<ShapedType>(argument.getType()); type && !type.hasStaticShape())
      return emitError(argument.getLoc()) << "argument " << argument.getArgNumber() << " has type "
                                          << type << ", so `shapes` must give its shape";
  return success();
}

LogicalResult reportOpenShape(Value value) {
  auto type = dyn_cast<RankedTensorType>(value.getType());
  if (!type)
    return success();
  if (type.hasStaticShape()) {
    Status status = countElements(type.getShape()).status();
    return status.ok() ? success() : emitError(value.getLoc(), status.message());
  }
  if (llvm::any_of(value.getUsers(),
                   [](Operation *user) { return failed(verifyDecomposed(user)); }))
    return failure();
  // A cast to an open type stays only if its user cannot take the static one.
  auto opened = value.getDefiningOp<tensor::CastOp>();
  if (opened && opened.getSource().getType().hasStaticShape() && !value.use_empty()) {
    Operation *user = *value.user_begin();
    if (auto closed = dyn_cast<tensor::CastOp>(user))
      return closed.emitError() << "a value of type " << opened.getSource().getType()
                                << " is used where " << closed.getType() << " is needed";
    return user->emitOpError() << "does not fit an operand that turns out to have type "
                               << opened.getSource().getType();
  }
  return emitError(value.getLoc())
         << "the shape of " << type << " does not follow from the arguments, but must be static";
}

} // namespace

Value mostStatic(Value value) {
  while (auto cast = value.getDefiningOp<tensor::CastOp>()) {
    if (!tensor::canFoldIntoConsumerOp(cast))
      break;
    value = cast.getSource();
  }
  return value;
}

FailureOr<std::vector<Shape>> parseShapes(func::FuncOp function, ArrayRef<std::string> option,
                                          size_t count) {
  if (!option.empty() && option.size() != count)
    return function.emitError() << "got " << counted(option.size(), "shape") << ", but @"
                                << function.getName() << " has " << counted(count, "argument");
  std::vector<Shape> shapes;
  for (const std::string &text : option) {
    Result<Shape> shape = parseShape(text);
    if (!shape.ok())
      return function.emitError(shape.status().message());
    shapes.push_back(*shape);
  }
  return shapes;
}

LogicalResult refineShapes(func::FuncOp function, ArrayRef<Shape> arguments, bool foldsIndexOps) {
  if (failed(bindArguments(function, arguments)))
    return failure();

  MLIRContext *context = function.getContext();
  bool contradiction = false;
  RewritePatternSet patterns(context);
  patterns.add<RefineShapedOp>(context, contradiction);
  patterns.add<HoldMisfit, FoldUnlessOpen, RefineElementwise, RefineFor, RefineIf>(context);
  patterns.add(refineConcat).add(widenCounter, widenBenefit);
  populateDecompositionPatterns(patterns);
  if (foldsIndexOps)
    populateIndexDecompositionPatterns(patterns, contradiction);
  populateEmptyTensorPatterns(patterns);
  memref::populateResolveRankedShapedTypeResultDimsPatterns(patterns);
  for (Dialect *dialect : context->getLoadedDialects())
    dialect->getCanonicalizationPatterns(patterns);
  for (RegisteredOperationName name : context->getRegisteredOperations())
    name.getCanonicalizationPatterns(patterns, context);
  // Whether or not this converges, the checks below decide.
  (void)applyPatternsGreedily(
      function.getBody(), std::move(patterns),
      GreedyRewriteConfig().setUseTopDownTraversal(true).enableFolding(false));
  auto reportMisfit = [](Operation *op) -> WalkResult {
    const Status fit = verifyFit(op);
    return fit.ok() ? success() : op->emitOpError(fit.message());
  };
  if (contradiction || function.walk<WalkOrder::PreOrder>(reportMisfit).wasInterrupted())
    return failure();

  for (OpOperand &result : returnOf(function)->getOpOperands())
    result.set(mostStatic(result.get()));
  updateFunctionType(function);
  function.walk<WalkOrder::PostOrder, ReverseIterator>([](tensor::CastOp cast) {
    if (cast->use_empty())
      cast.erase();
  });
  auto check = [](Operation *op) -> WalkResult {
    if (failed(verifyDecomposed(op)))
      return failure();
    return success(llvm::all_of(op->getResults(),
                                [](Value result) { return succeeded(reportOpenShape(result)); }));
  };
  if (function.walk(check).wasInterrupted())
    return failure();
  return rewritePositions(function) ? refineShapes(function, {}, foldsIndexOps) : success();
}

} // namespace shardroute
