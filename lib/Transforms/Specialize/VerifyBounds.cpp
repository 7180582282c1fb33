// Positions in `tensor` ops depend only on constants and loop counters, so intervals decide them.

#include "Support/Support.h"

#include <llvm/ADT/StringExtras.h>
#include <mlir/Interfaces/InferIntRangeInterface.h>

using namespace mlir;

namespace shardroute {

#define GEN_PASS_DEF_VERIFYBOUNDSPASS
#include "shardroute/Transforms/Passes.h.inc"

namespace {

/// MLIR's own analysis does not know the counters of `linalg` and `tensor.generate`.
class Ranges {
public:
  /// Must see ops in the order in which they run.
  void visit(Operation *op) {
    if (auto loop = dyn_cast<scf::ForOp>(op)) {
      visitLoop(loop);
    } else if (auto index = dyn_cast<linalg::IndexOp>(op)) {
      auto structured = op->getParentOfType<linalg::LinalgOp>();
      countsUpTo(index, structured.getStaticLoopRanges()[index.getDim()]);
    } else if (isa<tensor::GenerateOp, tensor::PadOp>(op)) {
      auto type = cast<ShapedType>(op->getResult(0).getType());
      for (auto [counter, extent] : llvm::zip(op->getRegion(0).getArguments(), type.getShape()))
        countsUpTo(counter, extent);
    } else if (auto inferred = dyn_cast<InferIntRangeInterface>(op);
               inferred && llvm::all_of(op->getOperandTypes(), isInteger) &&
               llvm::all_of(op->getResultTypes(), isInteger)) {
      inferred.inferResultRanges(
          llvm::map_to_vector(op->getOperands(), [&](Value operand) { return of(operand); }),
          [&](Value result, const ConstantIntRanges &range) { known.insert({result, range}); });
    }
  }

  ConstantIntRanges of(OpFoldResult number) const {
    if (auto constant = dyn_cast<Attribute>(number))
      return ConstantIntRanges::constant(cast<IntegerAttr>(constant).getValue());
    auto value = cast<Value>(number);
    auto found = known.find(value);
    return found != known.end() ? found->second
                                : ConstantIntRanges::maxRange(
                                      ConstantIntRanges::getStorageBitwidth(value.getType()));
  }

private:
  static bool isInteger(Type type) { return type.isIntOrIndex(); }

  void countsUpTo(Value counter, int64_t extent) {
    known.insert({counter, ConstantIntRanges::fromSigned(
                               APInt(64, 0), APInt(64, std::max<int64_t>(extent - 1, 0)))});
  }

  void visitLoop(scf::ForOp loop) {
    ConstantIntRanges lower = of(loop.getLowerBound());
    const APInt &first = lower.smin();
    APInt end = of(loop.getUpperBound()).smax();
    std::optional<APInt> step = of(loop.getStep()).getConstantValue();
    if (loop.getUnsignedCmp() || !step || !step->isStrictlyPositive() || end.sle(first))
      return;
    APInt last = end - 1;
    if (lower.getConstantValue())
      last -= (last - first).urem(*step);
    known.insert({loop.getInductionVar(), ConstantIntRanges::fromSigned(first, last)});
  }

  DenseMap<Value, ConstantIntRanges> known;
};

/// Requires offset + k * stride to lie within the dimension, for each k below `size`.
LogicalResult verifyWithin(Operation *op, ShapedType type, size_t dim,
                           const ConstantIntRanges &offset, int64_t size,
                           const ConstantIntRanges &stride) {
  constexpr unsigned bits = 130;
  APInt steps(bits, size - 1, /*isSigned=*/true), zero(bits, 0);
  APInt least =
      offset.smin().sext(bits) + llvm::APIntOps::smin(stride.smin().sext(bits) * steps, zero);
  APInt most =
      offset.smax().sext(bits) + llvm::APIntOps::smax(stride.smax().sext(bits) * steps, zero);
  if (size == 0 || (least.isNonNegative() && most.slt(type.getDimSize(dim))))
    return success();
  return op->emitOpError() << "may reach the positions from " << llvm::toString(least, 10, true)
                           << " to " << llvm::toString(most, 10, true) << ", but dimension " << dim
                           << " of " << type << " has extent " << type.getDimSize(dim)
                           << "; if a branch rules some out, bound them with arith.minui too";
}

LogicalResult verifyPositions(Operation *op, const Ranges &ranges) {
  // The tensor that is indexed comes after what is inserted into it.
  auto tensor =
      cast<ShapedType>(op->getOperand(isa<tensor::InsertOp, tensor::InsertSliceOp>(op)).getType());
  auto slice = dyn_cast<OffsetSizeAndStrideOpInterface>(op);
  const ConstantIntRanges one = ConstantIntRanges::constant(APInt(64, 1));
  for (size_t dim = 0; dim < tensor.getShape().size(); ++dim) {
    LogicalResult within =
        slice ? verifyWithin(op, tensor, dim, ranges.of(slice.getMixedOffsets()[dim]),
                             ranges.of(slice.getMixedSizes()[dim]).smax().getSExtValue(),
                             ranges.of(slice.getMixedStrides()[dim]))
              : verifyWithin(op, tensor, dim,
                             ranges.of(op->getOperands().take_back(tensor.getRank())[dim]), 1, one);
    if (failed(within))
      return failure();
  }
  return success();
}

/// Requires the number to lie from `least` to `most`.
LogicalResult verifyRange(Operation *op, StringRef what, const ConstantIntRanges &range,
                          int64_t least, int64_t most) {
  if (range.smin().sge(least) && range.smax().sle(most))
    return success();
  return op->emitOpError() << "may have a " << what << " from " << range.smin().getSExtValue()
                           << " to " << range.smax().getSExtValue() << ", but needs one from "
                           << least << " to " << most << "; bound it with arith.maxsi and minsi";
}

LogicalResult verifyBounds(func::FuncOp function) {
  Ranges ranges;
  auto check = [&](Operation *op) -> WalkResult {
    ranges.visit(op);
    if (isa<tensor::ExtractOp, tensor::InsertOp, tensor::ExtractSliceOp, tensor::InsertSliceOp>(op))
      return verifyPositions(op, ranges);
    if (auto dim = dyn_cast<tensor::DimOp>(op))
      return verifyRange(op, "dimension", ranges.of(dim.getIndex()), 0,
                         cast<ShapedType>(dim.getSource().getType()).getRank() - 1);
    if (auto loop = dyn_cast<scf::ForOp>(op))
      return verifyRange(op, "step", ranges.of(loop.getStep()), 1, INT64_MAX);
    return WalkResult::advance();
  };
  return failure(failed(requireStaticTypes(function, "shard-specialize")) ||
                 function.walk<WalkOrder::PreOrder>(check).wasInterrupted());
}

struct VerifyBoundsPass : impl::VerifyBoundsPassBase<VerifyBoundsPass> {
  void runOnOperation() override {
    if (failed(forEachFunction(getOperation(), verifyBounds)))
      return signalPassFailure();
    markAllAnalysesPreserved();
  }
};

} // namespace
} // namespace shardroute
