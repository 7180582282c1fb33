// The adjoints of `tensor` ops. These only move elements, so each moves the cotangent back.

#include "Gradients/Pullback.h"

#include <mlir/Dialect/Utils/IndexingUtils.h>

using namespace mlir;

namespace shardroute::gradients {
namespace {

using Offsets = SmallVector<OpFoldResult>;

/// The part of `whole` that starts at `offsets` and has the shape of `part`.
Value sliceLike(ImplicitLocOpBuilder &builder, Value part, Value whole, const Offsets &offsets) {
  auto type = cast<RankedTensorType>(part.getType());
  return tensor::ExtractSliceOp::create(builder, type, whole, offsets,
                                        getAsIndexOpFoldResult(type.getContext(), type.getShape()),
                                        Offsets(type.getRank(), builder.getIndexAttr(1)));
}

void pullBackExpand(tensor::ExpandShapeOp op, Pullback &pullback) {
  pullback.add(op.getSrc(), tensor::CollapseShapeOp::create(pullback.builder, op.getSrcType(),
                                                            pullback.cotangentOf(op),
                                                            op.getReassociationIndices()));
}

void pullBackCollapse(tensor::CollapseShapeOp op, Pullback &pullback) {
  pullback.add(op.getSrc(), tensor::ExpandShapeOp::create(pullback.builder, op.getSrcType(),
                                                          pullback.cotangentOf(op),
                                                          op.getReassociationIndices()));
}

void pullBackExtractSlice(tensor::ExtractSliceOp op, Pullback &pullback) {
  // In a loop, adding to the terms so far spares a pass over the whole tensor in each iteration.
  if (Value sum = pullback.cotangentOf(op.getSource()); sum && !op.getOffsets().empty()) {
    IRMapping onSum;
    onSum.map(op.getSource(), sum);
    const Term before(pullback.builder, pullback.builder.clone(*op, onSum)->getResult(0));
    return pullback.replace(op.getSource(),
                            tensor::InsertSliceOp::create(
                                pullback.builder,
                                before + Term(pullback.builder, pullback.cotangentOf(op)), sum,
                                op.getMixedOffsets(), op.getMixedSizes(), op.getMixedStrides()));
  }
  Value zeros = constantOf(pullback.builder, op.getSourceType(), 0);
  pullback.add(op.getSource(), tensor::InsertSliceOp::create(
                                   pullback.builder, pullback.cotangentOf(op), zeros,
                                   op.getMixedOffsets(), op.getMixedSizes(), op.getMixedStrides()));
}

void pullBackInsertSlice(tensor::InsertSliceOp op, Pullback &pullback) {
  ImplicitLocOpBuilder &builder = pullback.builder;
  Value cotangent = pullback.cotangentOf(op), zeros = constantOf(builder, op.getSourceType(), 0);
  const Offsets offsets = op.getMixedOffsets(), sizes = op.getMixedSizes(),
                strides = op.getMixedStrides();
  pullback.add(op.getSource(), tensor::ExtractSliceOp::create(builder, op.getSourceType(),
                                                              cotangent, offsets, sizes, strides));
  pullback.add(op.getDest(),
               tensor::InsertSliceOp::create(builder, zeros, cotangent, offsets, sizes, strides));
}

void pullBackConcat(tensor::ConcatOp op, Pullback &pullback) {
  ImplicitLocOpBuilder &builder = pullback.builder;
  Offsets offsets(op.getRank(), builder.getIndexAttr(0));
  int64_t start = 0;
  for (Value input : op.getInputs()) {
    offsets[op.getDim()] = builder.getIndexAttr(start);
    pullback.add(input, sliceLike(builder, input, pullback.cotangentOf(op), offsets));
    start += cast<ShapedType>(input.getType()).getDimSize(op.getDim());
  }
}

LogicalResult pullBackPad(tensor::PadOp op, Pullback &pullback) {
  auto usesWanted = [&](Operation *inner) -> WalkResult {
    return success(
        llvm::none_of(inner->getOperands(), [&](Value value) { return pullback.wants(value); }));
  };
  if (op.getRegion().walk(usesWanted).wasInterrupted())
    return op.emitError("tensor.pad has a padding value that depends on a float argument, but has "
                        "a gradient rule only for its source");
  pullback.add(op.getSource(), sliceLike(pullback.builder, op.getSource(), pullback.cotangentOf(op),
                                         op.getMixedLowPad()));
  return success();
}

void pullBackExtract(tensor::ExtractOp op, Pullback &pullback) {
  ImplicitLocOpBuilder &builder = pullback.builder;
  Value cotangent = pullback.cotangentOf(op);
  RankedTensorType type = op.getTensor().getType();
  // A fill has a sharding rule, and an insertion has none.
  if (type.getNumElements() == 1) {
    Value empty = tensor::EmptyOp::create(builder, type, ValueRange());
    return pullback.add(op.getTensor(),
                        linalg::FillOp::create(builder, cotangent, empty).getResult(0));
  }
  pullback.add(
      op.getTensor(),
      tensor::InsertOp::create(builder, cotangent, constantOf(builder, type, 0), op.getIndices()));
}

void pullBackInsert(tensor::InsertOp op, Pullback &pullback) {
  ImplicitLocOpBuilder &builder = pullback.builder;
  Value cotangent = pullback.cotangentOf(op);
  Value zero = constantOf(builder, op.getScalar().getType(), 0);
  pullback.add(op.getScalar(), tensor::ExtractOp::create(builder, cotangent, op.getIndices()));
  pullback.add(op.getDest(), tensor::InsertOp::create(builder, zero, cotangent, op.getIndices()));
}

void pullBackFromElements(tensor::FromElementsOp op, Pullback &pullback) {
  ImplicitLocOpBuilder &builder = pullback.builder;
  const SmallVector<int64_t> strides = computeStrides(op.getType().getShape());
  for (auto [number, element] : llvm::enumerate(op.getElements())) {
    SmallVector<Value> position;
    for (int64_t coordinate : delinearize(static_cast<int64_t>(number), strides))
      position.push_back(arith::ConstantIndexOp::create(builder, coordinate));
    pullback.add(element, tensor::ExtractOp::create(builder, pullback.cotangentOf(op), position));
  }
}

void pullBackSplat(tensor::SplatOp op, Pullback &pullback) {
  ImplicitLocOpBuilder &builder = pullback.builder;
  Type element = op.getInput().getType();
  const Term terms = Term(builder, pullback.cotangentOf(op)).as(summingType(element));
  auto add = [](OpBuilder &body, Location loc, ValueRange pair) {
    linalg::YieldOp::create(body, loc,
                            arith::AddFOp::create(body, loc, pair[0], pair[1]).getResult());
  };
  Value zero = constantOf(builder, RankedTensorType::get({}, terms.elementType()), 0);
  auto sum = linalg::ReduceOp::create(builder, Value(terms), zero,
                                      llvm::to_vector(llvm::seq(op.getType().getRank())), add);
  pullback.add(op.getInput(),
               Term(builder, tensor::ExtractOp::create(builder, sum.getResult(0), ValueRange()))
                   .as(element));
}

/// All types are static, so it changes nothing.
void pullBackCast(tensor::CastOp op, Pullback &pullback) {
  pullback.add(op.getSource(), pullback.cotangentOf(op));
}

} // namespace

void addTensorRules(RuleTable &rules) {
  rules.add<tensor::ExpandShapeOp>(pullBackExpand);
  rules.add<tensor::CollapseShapeOp>(pullBackCollapse);
  rules.add<tensor::ExtractSliceOp>(pullBackExtractSlice);
  rules.add<tensor::InsertSliceOp>(pullBackInsertSlice);
  rules.add<tensor::ConcatOp>(pullBackConcat);
  rules.add<tensor::PadOp>(pullBackPad);
  rules.add<tensor::ExtractOp>(pullBackExtract);
  rules.add<tensor::InsertOp>(pullBackInsert);
  rules.add<tensor::FromElementsOp>(pullBackFromElements);
  rules.add<tensor::SplatOp>(pullBackSplat);
  rules.add<tensor::CastOp>(pullBackCast);
}

} // namespace shardroute::gradients
