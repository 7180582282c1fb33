#include "Fusion/WidenSums.h"
#include "Partition/Rules/Linearity.h"
#include "Partition/Rules/Rule.h"
#include "Partition/Rules/Winners.h"

#include <llvm/ADT/TypeSwitch.h>
#include <mlir/Dialect/Utils/StaticValueUtils.h>

using namespace mlir;

namespace shardroute {
namespace {

/// The type of a slice that drops no dimension, and how its dimensions collapse to `reduced`.
struct FullRank {
  FullRank(OffsetSizeAndStrideOpInterface slice, RankedTensorType reduced) {
    if (std::ssize(slice.getStaticSizes()) == reduced.getRank() ||
        ShapedType::isDynamicShape(slice.getStaticSizes()))
      return;
    type = reduced.clone(slice.getStaticSizes());
    groups = getReassociationIndicesForCollapse(type.getShape(), reduced.getShape());
  }

  RankedTensorType type;
  std::optional<SmallVector<ReassociationIndices>> groups;
};

void expose(IRRewriter &rewriter, tensor::ExtractSliceOp op) {
  const FullRank full(op, op.getType());
  if (!full.groups)
    return;
  Value slice = tensor::ExtractSliceOp::create(rewriter, op.getLoc(), full.type, op.getSource(),
                                               op.getMixedOffsets(), op.getMixedSizes(),
                                               op.getMixedStrides());
  rewriter.replaceOpWithNewOp<tensor::CollapseShapeOp>(op, op.getType(), slice, *full.groups);
}

void expose(IRRewriter &rewriter, tensor::InsertSliceOp op) {
  if (const FullRank full(op, op.getSourceType()); full.groups)
    op.getSourceMutable().assign(tensor::ExpandShapeOp::create(rewriter, op.getLoc(), full.type,
                                                               op.getSource(), *full.groups));
}

/// Whether the position is a constant within a tensor that could be cut, in an op on whole tensors.
bool isFixedWithin(Operation *op, ArrayRef<OpFoldResult> position, RankedTensorType type) {
  const std::optional<SmallVector<int64_t>> known = getConstantIntValues(position);
  auto isWithin = [](int64_t index, int64_t extent) { return index >= 0 && index < extent; };
  do
    op = op->getParentOp();
  while (isa<scf::ForOp, scf::IfOp>(op));
  return isa<func::FuncOp>(op) && type.getNumElements() > 1 && known &&
         llvm::all_of_zip(*known, type.getShape(), isWithin);
}

/// Only the element has to reach all ranks.
void expose(IRRewriter &rewriter, tensor::ExtractOp op) {
  const SmallVector<OpFoldResult> position = getAsOpFoldResult(op.getIndices());
  if (!isFixedWithin(op, position, op.getTensor().getType()))
    return;
  const SmallVector<OpFoldResult> ones(position.size(), rewriter.getIndexAttr(1));
  Value element =
      tensor::ExtractSliceOp::create(rewriter, op.getLoc(), op.getTensor(), position, ones, ones);
  Value zero = arith::ConstantIndexOp::create(rewriter, op.getLoc(), 0);
  rewriter.replaceOpWithNewOp<tensor::ExtractOp>(op, element,
                                                 SmallVector<Value>(position.size(), zero));
}

void expose(IRRewriter &rewriter, tensor::InsertOp op) {
  const SmallVector<OpFoldResult> position = getAsOpFoldResult(op.getIndices());
  if (!isFixedWithin(op, position, op.getType()))
    return;
  const SmallVector<OpFoldResult> ones(position.size(), rewriter.getIndexAttr(1));
  Value empty = tensor::EmptyOp::create(rewriter, op.getLoc(), ones, op.getScalar().getType());
  Value element = linalg::FillOp::create(rewriter, op.getLoc(), op.getScalar(), empty).getResult(0);
  rewriter.replaceOpWithNewOp<tensor::InsertSliceOp>(op, element, op.getDest(), position, ones,
                                                     ones);
}

bool asksForTerms(OpOperand &use) {
  ShardingAttr stated;
  if (auto redistribute = dyn_cast<RedistributeOp>(use.getOwner()))
    stated = redistribute.getSharding();
  else if (auto function = dyn_cast<func::FuncOp>(use.getOwner()->getParentOp());
           function && isa<func::ReturnOp>(use.getOwner()))
    stated = function.getResultAttrOfType<ShardingAttr>(use.getOperandNumber(), attr::sharding);
  return stated && !stated.getValue().pendingAxes().empty();
}

/// The ranks' subtotals of f16 and bf16 stay in f32, so that their sum is narrowed once.
void expose(IRRewriter & /*rewriter*/, linalg::LinalgOp op) {
  if (splitSearchForWinner(op) || llvm::none_of(op->getResultTypes(), isNarrowFloat) ||
      llvm::all_of(op->getUses(), asksForTerms))
    return;
  const ShardingRule rule = *ruleOf(op);
  auto isReduced = [&](const ShardingRule::Dim &dim) {
    return dim.factor && !rule.results.front().has(*dim.factor);
  };
  if (llvm::any_of(rule.operands,
                   [&](const auto &operand) { return llvm::any_of(operand.dims, isReduced); }))
    widenSums(op, /*widenF32=*/false);
}

} // namespace

void exposeRules(func::FuncOp function) {
  expandSplatConstants(function);
  IRRewriter rewriter(function.getContext());
  function.walk([&](Operation *op) {
    rewriter.setInsertionPoint(op);
    llvm::TypeSwitch<Operation *>(op)
        .Case<linalg::LinalgOp, tensor::ExtractOp, tensor::ExtractSliceOp, tensor::InsertOp,
              tensor::InsertSliceOp>([&](auto typed) { expose(rewriter, typed); });
  });
}

} // namespace shardroute
