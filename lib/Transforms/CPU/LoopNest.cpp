#include "CPU/LoopNest.h"

#include "Support/Structured.h"
#include "Support/Windows.h"

#include <mlir/Dialect/Math/IR/Math.h>

using namespace mlir;

namespace shardroute {
namespace {

using Loop = LoopNest::Loop;

/// The steps of a subtotal. Across the lanes these are rows, all of which the cache must follow at
/// once. Along them they are many, since each subtotal ends in combining its lanes.
constexpr int64_t subtotalAcrossLanes = 32, subtotalAlongLanes = 4096;
/// The rows of a transpose that are in the cache together.
constexpr int64_t transposeTile = 32;

bool hasVectorForm(Operation &op) {
  // LLVM has these powers only with one exponent for all lanes.
  return isa<arith::ConstantOp, linalg::IndexOp, linalg::YieldOp>(op) ||
         (OpTrait::hasElementwiseMappableTraits(&op) && !isa<math::FPowIOp, math::IPowIOp>(op));
}

bool isLinear(AffineMap map) {
  return llvm::all_of(map.getResults(), [&](AffineExpr position) {
    return LinearPosition::of(position, map.getNumDims()).has_value();
  });
}

void addStream(LoopNest &nest, AffineMap map, ArrayRef<int64_t> strides) {
  Shape counters(nest.loops.size(), 0);
  auto offset = [&] {
    SmallVector<int64_t> position = map.compose(counters);
    return std::inner_product(position.begin(), position.end(), strides.begin(), int64_t{0});
  };
  nest.starts.push_back(offset());
  for (auto [loop, counter] : llvm::zip_equal(nest.loops, counters)) {
    counter = 1;
    loop.strides.push_back(offset() - nest.starts.back());
    counter = 0;
  }
}

LogicalResult findStreams(linalg::LinalgOp op, LoopNest &nest) {
  for (int64_t extent : op.getStaticLoopRanges())
    nest.loops.push_back({extent});
  for (OpOperand &operand : op->getOpOperands()) {
    AffineMap map = op.getMatchingIndexingMap(&operand);
    SmallVector<int64_t> strides;
    int64_t offset = 0;
    auto type = dyn_cast<MemRefType>(operand.get().getType());
    if (!isLinear(map) || (op.isDpsInit(&operand) && !map.isProjectedPermutation()) ||
        (type && failed(type.getStridesAndOffset(strides, offset))) ||
        llvm::any_of(strides, [](int64_t stride) { return stride <= 0; }))
      return failure();
    if (!op.isDpsInit(&operand) && !op.payloadUsesValueFromOperand(&operand))
      strides.assign(strides.size(), 0);
    addStream(nest, map, strides);
  }
  AffineMap counters = AffineMap::getMultiDimIdentityMap(op.getNumLoops(), op.getContext());
  for (linalg::IndexOp index : op.getBlock()->getOps<linalg::IndexOp>())
    addStream(nest, counters.getSubMap(index.getDim()), 1);

  std::erase_if(nest.loops, [](const Loop &loop) { return loop.extent == 1; });
  for (Loop &loop : nest.loops) {
    auto outputs = ArrayRef(loop.strides).slice(op.getNumDpsInputs(), op.getNumDpsInits());
    loop.reduces = llvm::is_contained(outputs, 0);
    if (loop.reduces && !llvm::all_equal(outputs))
      return failure();
  }
  return success();
}

class Scheduler {
public:
  Scheduler(linalg::LinalgOp op, LoopNest &nest) : op(op), nest(nest), loops(nest.loops) {
    reorders = llvm::all_of(llvm::seq<unsigned>(op.getNumDpsInits()),
                            [&](unsigned number) { return combinerOf(op, number); });
  }

  void schedule() {
    sortLoops();
    mergeLoops();
    chooseVectorLoop();
    SmallVector<size_t> parallel, reducing;
    for (size_t loop : llvm::seq(loops.size()))
      (loops[loop].reduces ? reducing : parallel).push_back(loop);
    if (loops[nest.vectorLoop].reduces) {
      addLevels(parallel);
      llvm::erase(reducing, nest.vectorLoop);
      reducing.push_back(nest.vectorLoop);
      addOuterReductions(reducing, subtotalAlongLanes);
      nest.hasSubtotals = true;
    } else {
      llvm::erase(parallel, nest.vectorLoop);
      std::optional<size_t> tiled = takeTransposedLoop(parallel);
      addLevels(parallel);
      nest.hasSubtotals = addOuterReductions(reducing, subtotalAcrossLanes) && reorders;
      if (tiled)
        nest.levels.push_back({*tiled, transposeTile});
      addLevels(nest.vectorLoop);
      if (tiled)
        addLevels(*tiled);
    }
    nest.firstInRegisters = nest.levels.size();
    addLevels(reducing);
  }

private:
  ArrayRef<int64_t> memoryStrides(const Loop &loop) const {
    return ArrayRef(loop.strides).take_front(op->getNumOperands());
  }

  /// Reductions last, and within each kind, the loops that jump furthest first.
  void sortLoops() {
    std::ranges::sort(loops, {}, [&](const Loop &loop) {
      int64_t reach = 0;
      for (int64_t stride : memoryStrides(loop))
        reach = std::max(reach, std::abs(stride));
      return std::pair(loop.reduces, loop.reduces && !reorders ? 0 : -reach);
    });
  }

  /// A loop that goes on where the next one ends is part of that one.
  void mergeLoops() {
    for (size_t inner = loops.size(); inner-- > 1;) {
      Loop &outer = loops[inner - 1];
      auto continues = [&](int64_t far, int64_t near) { return far == near * loops[inner].extent; };
      if (!std::ranges::equal(outer.strides, loops[inner].strides, continues))
        continue;
      loops[inner].extent *= outer.extent;
      loops.erase(loops.begin() + static_cast<int64_t>(inner) - 1);
    }
  }

  /// Lanes that lie apart in memory are moved one by one.
  int64_t countScattered(const Loop &loop) const {
    int64_t count = 0;
    for (auto [operand, stride] : llvm::enumerate(memoryStrides(loop)))
      if (stride != 0 && stride != 1)
        count += std::cmp_less(operand, op->getNumOperands() - outputs) ? 1 : 2;
    return count;
  }

  /// Two AVX2 registers of f32 hide the latency of a sum.
  int64_t lanesFor(const Loop &loop) const {
    return std::min<int64_t>(countScattered(loop) > 0 ? 8 : 16, loop.extent);
  }

  /// The one with the fewest instructions for an element, and of equals the innermost.
  void chooseVectorLoop() {
    const auto steps =
        static_cast<double>(op.getBlock()->getOperations().size() + op->getNumOperands());
    std::optional<double> least;
    for (auto [number, loop] : llvm::enumerate(loops)) {
      double cost =
          static_cast<double>(countScattered(loop)) + steps / static_cast<double>(lanesFor(loop));
      if ((loop.reduces && !reorders) || (least && cost > *least))
        continue;
      least = cost;
      nest.vectorLoop = number;
    }
    if (!least) {
      nest.vectorLoop = loops.size();
      loops.push_back({1, Shape(nest.starts.size(), 0)});
    }
    nest.lanes = lanesFor(loops[nest.vectorLoop]);
  }

  /// The loop along which an operand is contiguous whose lanes are not.
  std::optional<size_t> takeTransposedLoop(SmallVector<size_t> &parallel) const {
    for (size_t loop : parallel) {
      for (auto [own, lane] :
           llvm::zip_equal(memoryStrides(loops[loop]), memoryStrides(loops[nest.vectorLoop]))) {
        if (own == 1 && lane > 1) {
          llvm::erase(parallel, loop);
          return loop;
        }
      }
    }
    return std::nullopt;
  }

  /// Leaves in `reducing` the innermost loops, cut to at most `steps` in all. Says whether it did
  /// have to add a level for that.
  bool addOuterReductions(SmallVector<size_t> &reducing, int64_t steps) {
    size_t whole = reducing.size();
    for (; whole > 0 && loops[reducing[whole - 1]].extent <= steps; --whole)
      steps /= loops[reducing[whole - 1]].extent;
    if (whole == 0)
      return false;
    addLevels(ArrayRef(reducing).take_front(whole - 1));
    reducing.erase(reducing.begin(), reducing.begin() + whole - 1);
    nest.levels.push_back({reducing.front(), steps});
    return true;
  }

  void addLevels(ArrayRef<size_t> numbers) {
    for (size_t loop : numbers)
      nest.levels.push_back({loop, loop == nest.vectorLoop ? nest.lanes : 1});
  }

  linalg::LinalgOp op;
  LoopNest &nest;
  std::vector<Loop> &loops;
  int64_t outputs = op.getNumDpsInits();
  /// Whether the terms of the reductions may be taken in any order.
  bool reorders;
};

} // namespace

std::optional<LoopNest> LoopNest::of(linalg::LinalgOp op) {
  LoopNest nest;
  if (!op.hasPureBufferSemantics() || op.hasDynamicShape() ||
      !llvm::all_of(*op.getBlock(), hasVectorForm) || failed(findStreams(op, nest)))
    return std::nullopt;
  Scheduler(op, nest).schedule();
  return nest;
}

} // namespace shardroute
