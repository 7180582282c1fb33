// The adjoints of a call of a per-rank function, and of the collectives in it. There, each rank's
// copy of a value is a variable of its own, and so has a cotangent of its own.

#include "Gradients/Pullback.h"
#include "Intake/RefineShapes.h"
#include "shardroute/Dialect/Routes.h"

using namespace mlir;

namespace shardroute::gradients {
namespace {

const IntegerAttr unnumbered;

/// Copies get terms of the cotangent, and terms get copies of it.
FailureOr<Attribute> dualOf(Operation *op, ShardingAttr stated) {
  Sharding sharding = stated.getValue();
  for (Placement &placement : sharding.placements) {
    if (placement.isPartial() && placement.reduction != Reduction::Sum)
      return op->emitOpError() << "states " << toString(placement)
                               << ", but has a gradient rule only for pending sums";
    if (placement.isPartial() || placement.isReplicate())
      placement = placement.isPartial() ? Placement() : Placement::partial(Reduction::Sum);
  }
  return Attribute(ShardingAttr::get(op->getContext(), stated.getMesh(), sharding));
}

/// A copy of the callee with static types and no attributes on its arguments.
FailureOr<func::FuncOp> staticCopyOf(CallPerRankOp op) {
  func::FuncOp callee = calleeOf(op), copy = callee.clone();
  copy.setName((callee.getName() + "_adjoint").str());
  copy.setPrivate();
  copy.removeArgAttrsAttr();
  copy.removeResAttrsAttr();
  SymbolTable(callee->getParentOp()).insert(copy, std::next(callee->getIterator()));
  const Shape mesh = lookupMesh(op, perRankMesh(callee)).getSizes().vec();
  std::vector<Shape> shapes;
  for (auto [input, stated] : llvm::zip_equal(op.getInputs(), op.getInputShardings())) {
    const Layout layout = *Layout::create(mesh, cast<ShapedType>(input.getType()).getShape().vec(),
                                          cast<ShardingAttr>(stated).getValue());
    if (ShapedType::isDynamicShape(shapes.emplace_back(layout.commonShape(ShapedType::kDynamic))))
      return op.emitOpError() << "gives the ranks unequal parts of " << input.getType()
                              << ", but has a gradient rule only for equal ones";
  }
  if (failed(refineShapes(copy, shapes, /*foldsIndexOps=*/false)))
    return failure();
  return copy;
}

/// Calls a function that takes the same operands and the cotangents, and gives the gradients.
LogicalResult pullBackCall(CallPerRankOp op, Pullback &pullback) {
  FailureOr<func::FuncOp> adjoint = staticCopyOf(op);
  if (failed(adjoint))
    return failure();
  SmallVector<Value> operands = op.getInputs(), wanted, sources;
  SmallVector<Attribute> ins(op.getInputShardings().getValue()), outs;
  auto addDual = [&](SmallVector<Attribute> &list, Attribute stated) {
    const FailureOr<Attribute> dual = dualOf(op, cast<ShardingAttr>(stated));
    list.push_back(dual.value_or(stated));
    return succeeded(dual);
  };
  for (auto [input, stated, argument] :
       llvm::zip_equal(op.getInputs(), op.getInputShardings(), adjoint->getArguments())) {
    if (!pullback.wants(input))
      continue;
    wanted.push_back(input);
    sources.push_back(argument);
    if (!addDual(outs, stated))
      return failure();
  }

  Block &body = adjoint->front();
  Operation *exit = body.getTerminator();
  ImplicitLocOpBuilder builder(op.getLoc(), exit);
  Pullback inner(builder, opsFrom(body), sources);
  inner.widensF32 = pullback.widensF32;
  for (auto [result, stated, returned] :
       llvm::zip_equal(op.getResults(), op.getResultShardings(), exit->getOperands())) {
    if (!pullback.cotangentOf(result))
      continue;
    operands.push_back(pullback.cotangentOf(result));
    inner.add(returned, body.addArgument(returned.getType(), op.getLoc()));
    if (!addDual(ins, stated))
      return failure();
  }
  if (failed(inner.run()))
    return failure();
  exit->setOperands(
      llvm::map_to_vector(sources, [&](Value source) { return inner.cotangentOrZeros(source); }));
  eraseUnused(opsFrom(body));
  updateFunctionType(*adjoint);

  auto call =
      CallPerRankOp::create(pullback.builder, ValueRange(wanted).getTypes(), adjoint->getName(),
                            operands, builder.getArrayAttr(ins), builder.getArrayAttr(outs));
  for (auto [input, gradient] : llvm::zip_equal(wanted, call.getResults()))
    pullback.add(input, gradient);
  return success();
}

Term sumOverRanks(Pullback &pullback, Value terms, AxisAttr axis) {
  return {pullback.builder,
          build<AllReduceOp>(pullback.builder, terms, axis, ReductionKind::Sum, unnumbered)};
}

/// Ranks that tie for a maximum or minimum share its cotangent.
void pullBackAllReduce(AllReduceOp op, Pullback &pullback) {
  const Term total = sumOverRanks(pullback, pullback.cotangentOf(op), op.getAxis());
  if (op.getReduction() == ReductionKind::Sum)
    return pullback.add(op.getInput(), total);
  const Term input(pullback.builder, op.getInput());
  const Term wins = either(equal(input, {pullback.builder, op}), isNaN(input));
  Type wide = summingType(input.elementType());
  const Term winners = sumOverRanks(pullback, wins.convert<arith::UIToFPOp>(wide), op.getAxis());
  pullback.add(input, zeroUnless(wins, (total.as(wide) / winners).as(input.elementType())));
}

void pullBackAllGather(AllGatherOp op, Pullback &pullback) {
  pullback.add(op.getInput(), build<ReduceScatterOp>(pullback.builder, pullback.cotangentOf(op),
                                                     op.getAxis(), ReductionKind::Sum, op.getDim(),
                                                     op.getSizesAttr(), unnumbered));
}

LogicalResult pullBackReduceScatter(ReduceScatterOp op, Pullback &pullback) {
  if (op.getReduction() != ReductionKind::Sum)
    return op.emitOpError() << "takes the " << stringifyReductionKind(op.getReduction())
                            << ", but has a gradient rule only for the sum";
  pullback.add(op.getInput(),
               build<AllGatherOp>(pullback.builder, pullback.cotangentOf(op), op.getAxis(),
                                  op.getDim(), op.getSizesAttr(), unnumbered));
  return success();
}

void pullBackAllToAll(AllToAllOp op, Pullback &pullback) {
  pullback.add(op.getInput(),
               build<AllToAllOp>(pullback.builder, pullback.cotangentOf(op), op.getAxis(),
                                 op.getToDim(), op.getToSizesAttr(), op.getFromDim(),
                                 op.getFromSizesAttr(), unnumbered));
}

void pullBackBroadcast(BroadcastOp op, Pullback &pullback) {
  ImplicitLocOpBuilder &builder = pullback.builder;
  Shape isRoot(resolveAxis(op, op.getAxis())->size, 0);
  isRoot[op.getRoot()] = 1;
  const Term mark(builder, ByRankOp::create(builder, op.getAxis(), isRoot));
  pullback.add(op.getInput(),
               zeroUnless(mark.convert<arith::IndexCastOp>(builder.getI1Type()),
                          sumOverRanks(pullback, pullback.cotangentOf(op), op.getAxis())));
}

void pullBackSlice(SliceOp op, Pullback &pullback) {
  ImplicitLocOpBuilder &builder = pullback.builder;
  const RankedTensorType block = op.getType();
  Shape starts =
      boundsOf(Shape(resolveAxis(op, op.getAxis())->size, block.getDimSize(op.getDim())));
  starts.pop_back();
  SmallVector<OpFoldResult> offsets(block.getRank(), builder.getIndexAttr(0));
  offsets[op.getDim()] = ByRankOp::create(builder, op.getAxis(), starts).getResult();
  pullback.add(op.getInput(),
               tensor::InsertSliceOp::create(
                   builder, pullback.cotangentOf(op),
                   constantOf(builder, op.getInput().getType(), 0), offsets,
                   getAsIndexOpFoldResult(op.getContext(), block.getShape()),
                   SmallVector<OpFoldResult>(block.getRank(), builder.getIndexAttr(1))));
}

/// Even if all ranks hold the same index, their cotangents differ.
void pullBackRoutedGather(RoutedGatherOp op, Pullback &pullback) {
  ImplicitLocOpBuilder &builder = pullback.builder;
  const Shape requests(resolveAxis(op, op.getAxis())->size,
                       op.getIndex().getType().getNumElements());
  Value table = op.getTable();
  pullback.replace(table, RoutedAddOp::create(builder, table.getType(),
                                              pullback.cotangentOrZeros(table), op.getIndex(),
                                              pullback.cotangentOf(op), op.getAxis(), op.getDim(),
                                              op.getRows(), builder.getDenseI64ArrayAttr(requests),
                                              op.getWrap(), op.getIgnoreAttr()));
}

LogicalResult pullBackRoutedAdd(RoutedAddOp op, Pullback &pullback) {
  if (!op.getRequests() || op->hasAttr(attr::combiner))
    return op.emitOpError("has a gradient rule only if it states its requests, and sums");
  Value cotangent = pullback.cotangentOf(op);
  pullback.add(op.getTable(), cotangent);
  pullback.add(op.getAddends(),
               build<RoutedGatherOp>(pullback.builder, cotangent, op.getIndex(), op.getAxis(),
                                     op.getDim(), op.getRowsAttr(), op.getRequestsAttr(),
                                     op.getWrap(), op.getIgnoreAttr()));
  return success();
}

} // namespace

void addPerRankRules(RuleTable &rules) {
  rules.add<CallPerRankOp>(pullBackCall);
  rules.add<AllReduceOp>(pullBackAllReduce);
  rules.add<AllGatherOp>(pullBackAllGather);
  rules.add<ReduceScatterOp>(pullBackReduceScatter);
  rules.add<AllToAllOp>(pullBackAllToAll);
  rules.add<BroadcastOp>(pullBackBroadcast);
  rules.add<SliceOp>(pullBackSlice);
  rules.add<RoutedGatherOp>(pullBackRoutedGather);
  rules.add<RoutedAddOp>(pullBackRoutedAdd);
}

} // namespace shardroute::gradients
