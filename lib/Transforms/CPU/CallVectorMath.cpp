#include "CPU/Lanes.h"

#include "shardroute/Core/Errors.h"

#include <mlir/Dialect/LLVMIR/FunctionCallUtils.h>
#include <mlir/Dialect/LLVMIR/LLVMDialect.h>
#include <mlir/Dialect/Math/IR/Math.h>

using namespace mlir;

namespace shardroute {

#define GEN_PASS_DEF_CALLVECTORMATHPASS
#include "shardroute/Transforms/Passes.h.inc"

namespace {

bool isInLibrary(Operation *op) {
  using namespace math;
  return isa<AcosOp, AcoshOp, AsinOp, AsinhOp, AtanOp, Atan2Op, AtanhOp, CbrtOp, CosOp, CoshOp,
             ErfOp, ErfcOp, ExpOp, Exp2Op, ExpM1Op, LogOp, Log10Op, Log1pOp, Log2Op, PowFOp, SinOp,
             SinhOp, TanOp, TanhOp>(op);
}

/// As the vector function ABI of x86-64 spells it.
std::string symbolFor(Operation *op, VectorType type, bool avx2) {
  StringRef name = isa<math::PowFOp>(op) ? "pow" : op->getName().stripDialect();
  return concat("_ZGV", avx2 ? "d" : "b", "N", type.getNumElements(),
                std::string(op->getNumOperands(), 'v'), "_", name.str(),
                type.getElementType().isF32() ? "f" : "");
}

/// So many lanes from `first` on, of two vectors in a row. The last lane makes up for any lack.
Value pickLanes(ImplicitLocOpBuilder &builder, Value front, Value back, int64_t first,
                int64_t count) {
  auto clamp = [&](int64_t lane) { return std::min(lane, 2 * countLanes(front) - 1); };
  return vector::ShuffleOp::create(builder, front, back,
                                   llvm::map_to_vector(llvm::seq(first, first + count), clamp));
}

/// The first lanes of equally long vectors, one after the other.
Value join(ImplicitLocOpBuilder &builder, ArrayRef<Value> parts, int64_t lanes) {
  const size_t half = llvm::PowerOf2Ceil(parts.size()) / 2;
  const int64_t halfLanes = static_cast<int64_t>(half) * countLanes(parts[0]);
  Value front = half ? join(builder, parts.take_front(half), halfLanes) : parts[0];
  Value back = half ? join(builder, parts.drop_front(half), halfLanes) : parts[0];
  return pickLanes(builder, front, back, 0, lanes);
}

/// Scalars and short vectors are padded rather than left to libm, whose last bits differ. An
/// element's value would otherwise depend on where the tensor is cut.
LogicalResult replaceWithCalls(Operation *op, ModuleOp module, bool avx2) {
  ImplicitLocOpBuilder builder(op->getLoc(), op);
  Value result = op->getResult(0);
  Type element = getElementTypeOrSelf(result);
  Type wide = element.isF64() ? element : builder.getF32Type();
  const int64_t lanes = countLanes(result),
                width = (avx2 ? 256 : 128) / wide.getIntOrFloatBitWidth();
  auto type = VectorType::get(width, wide);
  FailureOr<LLVM::LLVMFuncOp> callee =
      LLVM::lookupOrCreateFn(builder, module, symbolFor(op, type, avx2),
                             SmallVector<Type>(op->getNumOperands(), type), type);
  if (failed(callee))
    return failure();
  // Nothing reads errno, and knowing this spares LLVM most of its analyses.
  callee->setMemoryEffectsAttr(
      LLVM::MemoryEffectsAttr::get(op->getContext(), SmallVector(6, LLVM::ModRefInfo::NoModRef)));
  callee->setNoUnwind(true);
  callee->setWillReturn(true);

  SmallVector<Value> computed;
  for (int64_t first = 0; first < lanes; first += width) {
    auto arguments = llvm::map_to_vector(op->getOperands(), [&](Value operand) -> Value {
      Value all = asVector(builder, operand, 1);
      Value part = pickLanes(builder, all, all, first, width);
      return wide == element ? part : arith::ExtFOp::create(builder, type, part);
    });
    Value part = LLVM::CallOp::create(builder, *callee, arguments).getResult();
    if (wide != element)
      part = arith::TruncFOp::create(builder, type.clone(element), part);
    computed.push_back(part);
  }
  result.replaceAllUsesWith(result.getType() == element ? laneOf(builder, computed[0], 0)
                                                        : join(builder, computed, lanes));
  op->erase();
  return success();
}

struct CallVectorMathPass : impl::CallVectorMathPassBase<CallVectorMathPass> {
  using Base::Base;

  void runOnOperation() override {
    if (isa != "sse" && isa != "avx2") {
      emitError(UnknownLoc::get(&getContext()))
          << "unknown isa '" << isa.getValue() << "'; choose sse or avx2";
      return signalPassFailure();
    }
    bool changed = false;
    auto replace = [&](Operation *op) -> WalkResult {
      if (!isInLibrary(op) || llvm::isa<TensorType>(op->getResult(0).getType()))
        return WalkResult::advance();
      changed = true;
      return replaceWithCalls(op, getOperation(), isa == "avx2");
    };
    if (getOperation().walk(replace).wasInterrupted())
      signalPassFailure();
    if (!changed)
      markAllAnalysesPreserved();
  }
};

} // namespace
} // namespace shardroute
