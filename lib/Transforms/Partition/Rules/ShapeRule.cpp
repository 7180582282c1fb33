// The rules of the `tensor` ops that rearrange elements. A rank rearranges the ones that it has,
// which often leaves uneven blocks, and moves nothing.

#include "Partition/Rules/Rule.h"

#include <llvm/ADT/TypeSwitch.h>
#include <mlir/IR/Matchers.h>

using namespace mlir;

namespace shardroute {
namespace {

using Dim = ShardingRule::Dim;
using Tensor = ShardingRule::Tensor;

/// A rule with a factor for each dimension of `outer`, which all tensors start out with.
ShardingRule ruleAlong(RankedTensorType outer, Operation *op) {
  ShardingRule rule = ShardingRule::alike(op->getOperandTypes(), {outer});
  rule.results.front().type = cast<RankedTensorType>(op->getResult(0).getType());
  rule.allowsAbsence = false;
  rule.isLinear = [op](const llvm::SmallBitVector &terms, Reduction) {
    return terms.count() ==
           static_cast<size_t>(llvm::count_if(op->getOperandTypes(), llvm::IsaPred<TensorType>));
  };
  return rule;
}

void keepWhole(ShardingRule &rule, size_t dim) {
  for (Tensor &tensor : llvm::concat<Tensor>(rule.operands, rule.results))
    if (tensor.type)
      tensor.dims[dim] = {};
}

/// Where a rank's part of a window starts within its part of the outer tensor.
int64_t localOffset(const Spans &outer, const Spans &window, int64_t offset, int64_t stride) {
  if (window.empty())
    return 0;
  return offset + window.front().start * stride - outer.front().start;
}

/// The offsets, sizes and strides of a rank's share of a slice.
std::array<SmallVector<OpFoldResult>, 3> localSlice(const LocalOp &local, const Layout &outer,
                                                    const Layout &window) {
  auto whole = cast<OffsetSizeAndStrideOpInterface>(local.op);
  std::array slice = {whole.getMixedOffsets(), whole.getMixedSizes(), whole.getMixedStrides()};
  for (SmallVector<OpFoldResult> &numbers : slice)
    for (OpFoldResult &number : numbers)
      if (auto value = dyn_cast<Value>(number))
        number = local.captures.lookup(value);
  for (int64_t dim : llvm::seq<int64_t>(std::ssize(outer.shape()))) {
    if (outer.sharding().axesCutting(dim).empty())
      continue;
    slice[0][dim] = local.builder.byRank(outer, dim, [&](int64_t rank) {
      return localOffset(outer.part(rank).dims[dim], window.part(rank).dims[dim],
                         whole.getStaticOffset(dim), whole.getStaticStride(dim));
    });
    slice[1][dim] = local.builder.extent(window, dim);
  }
  return slice;
}

void describeSlice(OffsetSizeAndStrideOpInterface op, ShardingRule &rule, Tensor &window) {
  for (size_t dim : llvm::seq(window.dims.size())) {
    if (op.isDynamicOffset(dim) || op.isDynamicStride(dim) || op.getStaticStride(dim) < 1) {
      keepWhole(rule, dim);
      continue;
    }
    window.dims[dim].offset = op.getStaticOffset(dim);
    window.dims[dim].stride = op.getStaticStride(dim);
  }
}

std::optional<ShardingRule> ruleFor(tensor::ExtractSliceOp op) {
  if (op.getSourceType().getRank() != op.getType().getRank())
    return std::nullopt;
  ShardingRule rule = ruleAlong(op.getSourceType(), op);
  describeSlice(op, rule, rule.results.front());
  rule.build = [](const LocalOp &local) -> Operation * {
    auto [offsets, sizes, strides] =
        localSlice(local, local.operandLayout(0), local.resultLayout());
    return tensor::ExtractSliceOp::create(local.builder, local.operands[0], offsets, sizes,
                                          strides);
  };
  return rule;
}

std::optional<ShardingRule> ruleFor(tensor::InsertSliceOp op) {
  if (op.getSourceType().getRank() != op.getType().getRank())
    return std::nullopt;
  ShardingRule rule = ruleAlong(op.getType(), op);
  describeSlice(op, rule, rule.operands.front());
  rule.build = [](const LocalOp &local) -> Operation * {
    auto [offsets, sizes, strides] =
        localSlice(local, local.resultLayout(), local.operandLayout(0));
    return tensor::InsertSliceOp::create(local.builder, local.operands[0], local.operands[1],
                                         offsets, sizes, strides);
  };
  return rule;
}

Operation *buildPad(const LocalOp &local) {
  auto whole = cast<tensor::PadOp>(local.op);
  const Layout &source = local.operandLayout(0), &padded = local.resultLayout();
  SmallVector<OpFoldResult> low, high;
  for (int64_t dim : llvm::seq(whole.getType().getRank())) {
    auto before = [&](int64_t rank) {
      return localOffset(padded.part(rank).dims[dim], source.part(rank).dims[dim],
                         whole.getStaticLow()[dim], 1);
    };
    low.push_back(local.builder.byRank(padded, dim, before));
    high.push_back(local.builder.byRank(padded, dim, [&](int64_t rank) {
      return extentOf(padded.part(rank).dims[dim]) - extentOf(source.part(rank).dims[dim]) -
             before(rank);
    }));
  }
  auto pad =
      tensor::PadOp::create(local.builder, local.resultTypes[0], local.operands[0], low, high);
  whole.getRegion().cloneInto(&pad.getRegion(), local.captures);
  return pad;
}

std::optional<ShardingRule> ruleFor(tensor::PadOp op) {
  Value filler = op.getConstantPaddingValue();
  // A dynamic amount is negative too.
  auto isNegative = [](int64_t amount) { return amount < 0; };
  if (!filler || llvm::any_of(op.getStaticLow(), isNegative) ||
      llvm::any_of(op.getStaticHigh(), isNegative))
    return std::nullopt;
  ShardingRule rule = ruleAlong(op.getType(), op);
  for (auto [dim, low] : llvm::zip_equal(rule.operands.front().dims, op.getStaticLow()))
    dim.offset = low;
  const bool padsZeros = isConstantZero(filler);
  rule.isLinear = [padsZeros](const llvm::SmallBitVector &, Reduction reduction) {
    return padsZeros || reduction != Reduction::Sum;
  };
  rule.build = buildPad;
  return rule;
}

std::optional<ShardingRule> ruleFor(tensor::ConcatOp op) {
  ShardingRule rule = ruleAlong(op.getType(), op);
  int64_t offset = 0;
  for (Tensor &piece : rule.operands)
    piece.dims[op.getDim()].offset =
        std::exchange(offset, offset + piece.type.getDimSize(op.getDim()));
  return rule;
}

/// Blocks of a flat dimension are blocks of the first dimension in its group that is not 1, and
/// then of the next, once there are as many blocks as the first has positions.
ShardingRule reshapeRule(Operation *op, RankedTensorType expanded,
                         ArrayRef<ReassociationIndices> groups, bool expands) {
  ShardingRule rule = ruleAlong(expanded, op);
  Tensor &flat = expands ? rule.operands.front() : rule.results.front();
  Tensor &nested = expands ? rule.results.front() : rule.operands.front();
  flat.dims.assign(groups.size(), {});
  nested.dims.assign(expanded.getRank(), {});
  for (auto [dim, group] : llvm::zip_equal(flat.dims, groups)) {
    ArrayRef<int64_t> extents = expanded.getShape().slice(group.front(), group.size());
    const ArrayRef<int64_t> inner =
        extents.drop_back().drop_while([](int64_t n) { return n == 1; });
    const size_t leading = extents.size() - 1 - inner.size();
    if (const int64_t width = product(extents.drop_front(leading + 1)); width > 0) {
      dim = {.factor = group[leading], .width = width};
      nested.dims[group[leading]] = {group[leading]};
      for (const int64_t later : ArrayRef(group).drop_front(leading + 1)) {
        if (expanded.getDimSize(later) == 1)
          continue;
        rule.factors[dim.inner.emplace_back(later)].isInner = true;
        nested.dims[later] = {later};
      }
    }
  }
  return rule;
}

std::optional<ShardingRule> ruleFor(tensor::CollapseShapeOp op) {
  return reshapeRule(op, op.getSrcType(), op.getReassociationIndices(), /*expands=*/false);
}

std::optional<ShardingRule> ruleFor(tensor::ExpandShapeOp op) {
  ShardingRule rule =
      reshapeRule(op, op.getResultType(), op.getReassociationIndices(), /*expands=*/true);
  rule.build = [](const LocalOp &local) -> Operation * {
    return tensor::ExpandShapeOp::create(
        local.builder, local.resultTypes[0], local.operands[0],
        cast<tensor::ExpandShapeOp>(local.op).getReassociationIndices(),
        local.builder.extents(local.resultLayout()));
  };
  return rule;
}

} // namespace

std::optional<ShardingRule> shapeRule(Operation *op) {
  return llvm::TypeSwitch<Operation *, std::optional<ShardingRule>>(op)
      .Case<tensor::CollapseShapeOp, tensor::ConcatOp, tensor::ExpandShapeOp,
            tensor::ExtractSliceOp, tensor::InsertSliceOp, tensor::PadOp>(
          [](auto typed) { return ruleFor(typed); })
      .Default(std::nullopt);
}

} // namespace shardroute
