#include "Calls/CallSelection.h"
#include "Calls/Factors.h"
#include "Support/Structured.h"

#include <mlir/Dialect/Utils/IndexingUtils.h>

using namespace mlir;

namespace shardroute {

#define GEN_PASS_DEF_CALLPRODUCTSPASS
#include "shardroute/Transforms/Passes.h.inc"

namespace {

using runtime::MatrixLayout;
using Loops = SmallVector<int64_t>;

/// Below either of these, generated code that is fused with its neighbours beats a library.
constexpr int64_t minDepth = 5, minMultiplications = 4096;

/// A tensor, and the loop that runs over each of its dimensions.
struct Operand {
  Value tensor;
  Loops loops;

  Operand(linalg::LinalgOp op, OpOperand &operand) : tensor(operand.get()) {
    for (AffineExpr dim : op.getMatchingIndexingMap(&operand).getResults())
      loops.push_back(cast<AffineDimExpr>(dim).getPosition());
  }

  bool has(int64_t loop) const { return llvm::is_contained(loops, loop); }
  ArrayRef<int64_t> shape() const { return cast<ShapedType>(tensor.getType()).getShape(); }
  int64_t dimOf(int64_t loop) const { return llvm::find(loops, loop) - loops.begin(); }

  void transposeTo(ImplicitLocOpBuilder &builder, const Loops &order) {
    auto permutation = llvm::map_to_vector(order, [&](int64_t loop) { return dimOf(loop); });
    Type type = cast<ShapedType>(tensor.getType()).clone(applyPermutation(shape(), permutation));
    tensor = linalg::TransposeOp::create(builder, tensor, emptyTensor(builder, type), permutation)
                 ->getResult(0);
    loops = order;
  }

  void lookThroughTransposes() {
    while (auto transpose = tensor.getDefiningOp<linalg::TransposeOp>()) {
      tensor = transpose.getInput();
      applyPermutationToVector(loops, invertPermutationVector(transpose.getPermutation()));
    }
  }
};

/// result[batch, rows, columns] += left[batch, rows, depth] * right[batch, depth, columns], where
/// each name stands for any number of loops.
class Product {
public:
  explicit Product(linalg::LinalgOp op)
      : op(op), extents(op.getStaticLoopRanges()), left(op, op->getOpOperand(0)),
        right(op, op->getOpOperand(1)), result(op, op->getOpOperand(2)) {
    left.lookThroughTransposes();
    right.lookThroughTransposes();
    // Libraries cannot transpose the result, but (AB)' is B'A'.
    if (Loops loops = longLoopsOf(result); !loops.empty() && !right.has(loops.back()))
      std::swap(left, right);
    for (int64_t loop : longLoopsOf(result))
      (!right.has(loop) ? rows : left.has(loop) ? batch : columns).push_back(loop);
    llvm::copy_if(longLoopsOf(left), std::back_inserter(depth),
                  [&](int64_t loop) { return !result.has(loop); });
  }

  bool suitsLibrary() const {
    for (auto [loop, extent] : llvm::enumerate(extents)) {
      auto has = [&](const Operand &operand) { return operand.has(static_cast<int64_t>(loop)); };
      if (extent == 0 || (extent > 1 && has(left) + has(right) + has(result) < 2))
        return false;
    }
    auto fitsInt = [&](const Operand &operand, const Loops &first, const Loops &second) {
      std::optional<MatrixLayout> layout = layoutOf(operand, first, second);
      return std::max({countOf(batch), countOf(first), countOf(second),
                       layout ? layout->lineStride : 0}) <= INT32_MAX;
    };
    if (!fitsInt(left, rows, depth) || !fitsInt(right, depth, columns) ||
        !fitsInt(result, rows, columns))
      return false;
    const int64_t sums = countOf(rows) * countOf(columns);
    return sums > 1 && countOf(depth) >= minDepth &&
           sums >= llvm::divideCeilSigned(minMultiplications, countOf(depth));
  }

  void replaceWithCall() {
    ImplicitLocOpBuilder builder(op.getLoc(), op);
    const Loops wantedOrder = result.loops;
    const bool fresh = freshBitsOf(result.tensor) == 0;
    const runtime::ProductParams params{.batches = countOf(batch),
                                        .rows = countOf(rows),
                                        .columns = countOf(columns),
                                        .depth = countOf(depth),
                                        .type = *toElementType(getElementTypeOrSelf(result.tensor)),
                                        .fresh = fresh,
                                        .left = arrange(builder, left, rows, depth),
                                        .right = arrange(builder, right, depth, columns),
                                        .result = arrange(builder, result, rows, columns)};
    if (fresh)
      result.tensor = emptyTensor(builder, result.tensor.getType());
    result.tensor = calls::Multiply::with(params)
                        .call(builder, {left.tensor, right.tensor, result.tensor})
                        .getResult(0);
    if (result.loops != wantedOrder)
      result.transposeTo(builder, wantedOrder);
    op->replaceAllUsesWith(ValueRange(result.tensor));
    op.erase();
  }

private:
  Loops longLoopsOf(const Operand &operand) const {
    return llvm::filter_to_vector(operand.loops, [&](int64_t loop) { return extents[loop] > 1; });
  }

  int64_t countOf(const Loops &loops) const {
    return product(llvm::map_to_vector(loops, [&](int64_t loop) { return extents[loop]; }));
  }

  /// The distance between neighbours, if the loops run through the operand as one loop would.
  std::optional<int64_t> strideOf(const Operand &operand, const Loops &loops) const {
    if (loops.empty())
      return 1;
    if (Loops all = longLoopsOf(operand); std::ranges::search(all, loops).empty())
      return std::nullopt;
    return product(operand.shape().drop_front(operand.dimOf(loops.back()) + 1));
  }

  std::optional<MatrixLayout> layoutOf(const Operand &operand, const Loops &first,
                                       const Loops &second) const {
    std::optional<int64_t> apart = strideOf(operand, batch), down = strideOf(operand, first),
                           across = strideOf(operand, second);
    if (apart && down && across == 1)
      return MatrixLayout{*apart, first.empty() ? countOf(second) : *down, /*transposed=*/false};
    if (apart && across && down == 1 && &operand != &result)
      return MatrixLayout{*apart, *across, /*transposed=*/true};
    return std::nullopt;
  }

  /// Transposes an operand that is no batch of matrices as it lies.
  MatrixLayout arrange(ImplicitLocOpBuilder &builder, Operand &operand, const Loops &first,
                       const Loops &second) const {
    if (!layoutOf(operand, first, second)) {
      Loops order =
          llvm::filter_to_vector(operand.loops, [&](int64_t loop) { return extents[loop] == 1; });
      llvm::append_range(order, llvm::concat<const int64_t>(batch, first, second));
      operand.transposeTo(builder, order);
    }
    return *layoutOf(operand, first, second);
  }

  linalg::LinalgOp op;
  Loops extents;
  Operand left, right, result;
  Loops batch, rows, columns, depth;
};

struct CallProductsPass : impl::CallProductsPassBase<CallProductsPass> {
  using Base::Base;

  void runOnOperation() override {
    for (func::FuncOp function : getOperation().getOps<func::FuncOp>()) {
      // A call has effects, so it would stay even if nothing needed it.
      eraseDeadOps(function);
      if (!sparesMemory)
        function.walk(
            [&](linalg::LinalgOp op) { copyFactors(op, device == "cuda" ? kDLCUDA : kDLCPU); });
      function.walk([](linalg::LinalgOp op) {
        if (!sumsProducts(op) || !op.hasOnlyProjectedPermutations() || widensFactors(op))
          return;
        if (Product product(op); product.suitsLibrary())
          product.replaceWithCall();
      });
      eraseDeadOps(function);
    }
  }
};

} // namespace
} // namespace shardroute
