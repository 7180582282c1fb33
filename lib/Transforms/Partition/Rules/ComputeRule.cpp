// The rules of elementwise ops, and of structured ops, whose factors are their loops.

#include "Partition/Dealing.h"
#include "Partition/Rules/Linearity.h"
#include "Partition/Rules/Stencil.h"

#include <mlir/Dialect/Arith/Utils/Utils.h>
#include <mlir/IR/Matchers.h>

using namespace mlir;

namespace shardroute {
namespace {

ShardingRule elementwiseRule(Operation *op) {
  ShardingRule rule = ShardingRule::alike(op->getOperandTypes(), op->getResultTypes());
  rule.isLinear = [op](const llvm::SmallBitVector &terms, Reduction reduction) {
    Linearity linearity(reduction);
    for (unsigned number : terms.set_bits())
      linearity.addTerms(op->getOperand(number));
    // One value may be two operands, of which only one is to come as terms.
    for (OpOperand &operand : op->getOpOperands())
      if (linearity.holdsTerms(operand.get()) != terms[operand.getOperandNumber()])
        return false;
    linearity.visit(op);
    return llvm::all_of(op->getResults(), [&](Value value) { return linearity.holdsTerms(value); });
  };
  return rule;
}

/// An output that the body does not read still survives if no iteration writes it.
bool isUnread(linalg::LinalgOp op, OpOperand &operand) {
  return !op.payloadUsesValueFromOperand(&operand) &&
         (!op.isDpsInit(&operand) || op.getMatchingIndexingMap(&operand).isPermutation());
}

bool isLinear(linalg::LinalgOp op, const llvm::SmallBitVector &terms, Reduction reduction) {
  Linearity linearity(reduction);
  for (unsigned number : terms.set_bits())
    linearity.addTerms(op.getMatchingBlockArgument(&op->getOpOperand(number)));
  // An output that is read holds the last iteration's terms from the second iteration on.
  for (OpOperand &init : op.getDpsInitsMutable())
    if (!isUnread(op, init) && !terms[init.getOperandNumber()])
      return false;
  for (Operation &inner : *op.getBlock())
    linearity.visit(&inner);
  return llvm::all_of(op.getBlock()->getTerminator()->getOperands(),
                      [&](Value value) { return linearity.holdsTerms(value); });
}

/// The loops that can be cut: each tensor has them as one plain dimension or not at all, and a
/// result that lacks one reduces over it in a known way.
llvm::SmallBitVector cuttableLoops(linalg::LinalgOp op, const Stencil &stencil) {
  llvm::SmallBitVector cuttable(op.getNumLoops(), true);
  for (OpOperand &operand : op->getOpOperands()) {
    const WindowedInput *windowed = stencil.inputOf(operand.getOperandNumber());
    const AffineMap map = op.getMatchingIndexingMap(&operand);
    const bool isInit = op.isDpsInit(&operand);
    if (isInit && !map.isProjectedPermutation())
      return cuttable.reset();
    const bool reduces = isInit && reductionOf(op, op.getTiedOpResult(&operand).getResultNumber());
    for (unsigned loop : llvm::seq(op.getNumLoops())) {
      auto mentions = [&](AffineExpr expr) { return expr.isFunctionOfDim(loop); };
      const auto uses = llvm::count_if(map.getResults(), mentions);
      const bool plain =
          llvm::is_contained(map.getResults(), getAffineDimExpr(loop, op.getContext())) ||
          (windowed && llvm::is_contained(stencil.loops, loop));
      if (uses == 0 ? isInit && !reduces : uses > 1 || !plain)
        cuttable.reset(loop);
    }
  }
  return cuttable;
}

/// Makes `linalg.index` count in the whole tensor again.
void shiftIndex(PartBuilder &builder, linalg::IndexOp index, const Layout &layout, int64_t dim) {
  size_t mostSpans = 1;
  for (int64_t rank : llvm::seq(layout.ranks()))
    mostSpans = std::max(mostSpans, layout.part(rank).dims[dim].size());
  ImplicitLocOpBuilder inside(index.getLoc(), index);
  Value local = inside.clone(*index)->getResult(0), whole;
  for (size_t number : llvm::seq(mostSpans)) {
    // Where the span starts in the local tensor, and how much later in the whole one.
    auto perRank = [&](bool wantsShift) {
      auto find = [&](int64_t rank) {
        const Spans spans = layout.part(rank).dims[dim];
        const auto count = static_cast<int64_t>(std::min(number, spans.size()));
        const int64_t first = extentOf({spans.begin(), spans.begin() + count});
        return !wantsShift ? first : number < spans.size() ? spans[number].start - first : 0;
      };
      return getValueOrCreateConstantIndexOp(builder, builder.getLoc(),
                                             builder.byRank(layout, dim, find));
    };
    Value shifted = arith::AddIOp::create(inside, local, perRank(true));
    whole = number == 0
                ? shifted
                : arith::SelectOp::create(inside,
                                          arith::CmpIOp::create(inside, arith::CmpIPredicate::sge,
                                                                local, perRank(false)),
                                          shifted, whole);
  }
  // This changes nothing, but lets intervals prove that the choice stays in bounds.
  if (mostSpans > 1)
    whole = arith::MinUIOp::create(inside, whole,
                                   arith::ConstantIndexOp::create(inside, layout.shape()[dim] - 1));
  index.replaceAllUsesWith(whole);
  index.erase();
}

void unhashIndex(PartBuilder &builder, linalg::IndexOp index, const Layout &layout, int64_t dim) {
  ImplicitLocOpBuilder inside(index.getLoc(), index);
  const Number local(inside, arith::IndexCastOp::create(inside, inside.getI64Type(),
                                                        inside.clone(*index)->getResult(0)));
  Value whole = wholePosition(builder, inside, layout, dim, local).value();
  index.replaceAllUsesWith(
      arith::IndexCastOp::create(inside, inside.getIndexType(), whole).getResult());
  index.erase();
}

Operation *buildStructured(const LocalOp &local) {
  auto copy = cast<linalg::LinalgOp>(local.clone());
  shiftIndices(local, copy);
  return copy;
}

void addHalos(ShardingRule &rule, const Stencil &stencil) {
  llvm::SmallBitVector addsFill(rule.operands.size());
  for (const Stencil::Source &source : stencil.sources) {
    for (const auto &[number, input] : source.inputs) {
      ShardingRule::Tensor &tensor = rule.operands[number];
      tensor.source = input.source;
      tensor.type = cast<RankedTensorType>(input.source.getType());
      for (auto [dim, read] : llvm::zip_equal(tensor.dims, source.dims))
        if (read.slides)
          dim = {.factor = read.loop, .slides = true};
      addsFill[number] = input.fill && !matchPattern(input.fill, m_Zero()) &&
                         !matchPattern(input.fill, m_AnyZeroFloat());
    }
  }
  rule.resultFollows = stencil.sources.front().inputs.front().first;
  rule.allowsAbsence = false;
  rule.isLinear = [addsFill, isLinear = rule.isLinear](const llvm::SmallBitVector &terms,
                                                       Reduction reduction) {
    return (reduction != Reduction::Sum || !terms.anyCommon(addsFill)) &&
           isLinear(terms, reduction);
  };
  rule.exchangedBytes = std::bind_front(haloBytes, stencil);
  rule.build = std::bind_front(buildStencil, stencil);
}

ShardingRule structuredRule(linalg::LinalgOp op) {
  Stencil stencil = Stencil::of(op);
  llvm::SmallBitVector cuttable = cuttableLoops(op, stencil);
  // Tiles change the order of the steps as cuts do.
  if (!llvm::all_of(stencil.loops, [&](unsigned loop) { return cuttable.test(loop); })) {
    stencil = {};
    cuttable = cuttableLoops(op, stencil);
  }
  ShardingRule rule{.allowsAbsence = true, .build = buildStructured};
  for (int64_t extent : op.getStaticLoopRanges())
    rule.factors.push_back({extent});
  for (OpOperand &operand : op->getOpOperands()) {
    ShardingRule::Tensor &tensor = rule.operands.emplace_back();
    tensor.type = dyn_cast<RankedTensorType>(operand.get().getType());
    const AffineMap map = op.getMatchingIndexingMap(&operand);
    for (AffineExpr expr : map.getResults()) {
      auto loop = dyn_cast<AffineDimExpr>(expr);
      tensor.dims.push_back({loop && cuttable[loop.getPosition()]
                                 ? std::optional(loop.getPosition())
                                 : std::nullopt});
    }
    rule.allowsAbsence &= map.isProjectedPermutation();
    tensor.unread = isUnread(op, operand);
    if (op.isDpsInit(&operand)) {
      tensor.reduction = reductionOf(op, rule.results.size());
      rule.results.push_back(tensor);
    }
  }
  rule.isLinear = std::bind_front(isLinear, op);
  if (!stencil.sources.empty())
    addHalos(rule, stencil);
  return rule;
}

} // namespace

void shiftIndices(const LocalOp &local, linalg::LinalgOp copy, ArrayRef<unsigned> except) {
  SmallVector<linalg::IndexOp> indices;
  copy->walk([&](linalg::IndexOp index) {
    if (!llvm::is_contained(except, index.getDim()))
      indices.push_back(index);
  });
  OpBuilder::InsertionGuard guard(local.builder);
  local.builder.setInsertionPoint(copy);
  for (linalg::IndexOp index : indices) {
    for (OpOperand &use : copy->getOpOperands()) {
      const std::optional<unsigned> found = copy.getMatchingIndexingMap(&use).getResultPosition(
          getAffineDimExpr(index.getDim(), copy.getContext()));
      if (!found)
        continue;
      const Layout &layout = local.operandLayout(use.getOperandNumber());
      if (layout.sharding().hashes(*found))
        unhashIndex(local.builder, index, layout, *found);
      else if (!layout.sharding().axesCutting(*found).empty())
        shiftIndex(local.builder, index, layout, *found);
      break;
    }
  }
}

std::optional<ShardingRule> computeRule(Operation *op) {
  if (auto structured = dyn_cast<linalg::LinalgOp>(op))
    return structuredRule(structured);
  if (op->hasTrait<OpTrait::Elementwise>())
    return elementwiseRule(op);

  return std::nullopt;
}

} // namespace shardroute
