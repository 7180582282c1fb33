#include "Support/Support.h"

#include "shardroute/Core/Buffers.h"

#include <mlir/Dialect/Bufferization/Transforms/BufferViewFlowAnalysis.h>

#include <map>
#include <numeric>

using namespace mlir;

namespace shardroute {

#define GEN_PASS_DEF_PLANWORKSPACEPASS
#include "shardroute/Transforms/Passes.h.inc"

namespace {

/// Far beyond any memory, and low enough that adding one more tensor cannot overflow.
constexpr int64_t maxWorkspaceBytes = int64_t{1} << 60;

struct Temporary {
  memref::AllocOp alloc;
  int64_t bytes;
  /// The first and last step that uses it. A use in a loop or a branch that the allocation is
  /// outside of counts for all of that.
  int64_t first = INT64_MAX, last = -1;
  int64_t offset = 0;
};

SmallVector<Temporary> findTemporaries(func::FuncOp function) {
  // The steps at which each op begins and ends, between which those of its regions lie.
  DenseMap<Operation *, std::pair<int64_t, int64_t>> steps;
  int64_t step = 0;
  function.walk([&](Operation *op, const WalkStage &stage) {
    if (stage.isBeforeAllRegions())
      steps[op].first = step;
    steps[op].second = step++;
  });
  BufferViewFlowAnalysis views(function);
  SmallVector<Temporary> temporaries;
  function.walk([&](memref::AllocOp alloc) {
    Temporary temporary{alloc, static_cast<int64_t>(llvm::alignTo(byteSize(alloc.getType()),
                                                                  runtime::bufferAlignment))};
    for (Value view : views.resolve(alloc)) {
      for (Operation *user : view.getUsers()) {
        while (!user->getParentRegion()->isAncestor(alloc->getParentRegion()))
          user = user->getParentOp();
        temporary.first = std::min(temporary.first, steps.at(user).first);
        temporary.last = std::max(temporary.last, steps.at(user).second);
      }
    }
    temporaries.push_back(temporary);
  });
  return temporaries;
}

/// A set of bytes, as ranges that neither overlap nor touch.
class Ranges {
public:
  void add(int64_t begin, int64_t end) {
    auto next = beginByEnd.lower_bound(begin);
    for (; next != beginByEnd.end() && next->second <= end; next = beginByEnd.erase(next)) {
      begin = std::min(begin, next->second);
      end = std::max(end, next->first);
    }
    beginByEnd.emplace_hint(next, end, begin);
  }

  /// The least offset, from `offset` on, at which so many bytes are outside the set.
  int64_t findGap(int64_t offset, int64_t bytes) const {
    for (auto next = beginByEnd.upper_bound(offset);
         next != beginByEnd.end() && next->second < offset + bytes; ++next)
      offset = next->first;
    return offset;
  }

private:
  std::map<int64_t, int64_t> beginByEnd;
};

/// Which bytes are taken at which steps. It is a segment tree over the steps, so that placing a
/// temporary need not look at all others.
class Occupancy {
public:
  explicit Occupancy(int64_t steps) : steps(steps), nodes(2 * steps) {}

  /// Takes the lowest gap that is free for all of the temporary's life, and returns its offset.
  int64_t place(const Temporary &temporary) {
    SmallVector<Node *> within, across;
    findNodes(0, 0, steps, temporary, within, across);
    int64_t offset = 0;
    for (int64_t tried = -1; tried != offset;) {
      tried = offset;
      for (Node *node : across)
        offset = node->always.findGap(offset, temporary.bytes);
      for (Node *node : within)
        offset = node->sometimes.findGap(offset, temporary.bytes);
    }
    for (Node *node : within)
      node->always.add(offset, offset + temporary.bytes);
    for (Node *node : llvm::concat<Node *>(within, across))
      node->sometimes.add(offset, offset + temporary.bytes);
    return offset;
  }

private:
  /// What is taken during a range of steps, but for what a node above it has as `always`.
  struct Node {
    Ranges always, sometimes;
  };

  /// Finds the largest nodes that lie within the life, and those above them.
  void findNodes(int64_t node, int64_t begin, int64_t end, const Temporary &life,
                 SmallVector<Node *> &within, SmallVector<Node *> &across) {
    if (end <= life.first || life.last < begin)
      return;
    if (life.first <= begin && end - 1 <= life.last)
      return within.push_back(&nodes[node]);
    across.push_back(&nodes[node]);
    const int64_t middle = std::midpoint(begin, end);
    findNodes(node + 1, begin, middle, life, within, across);
    findNodes(node + 2 * (middle - begin), middle, end, life, within, across);
  }

  int64_t steps;
  std::vector<Node> nodes;
};

/// Largest first. Returns the total.
int64_t assignOffsets(MutableArrayRef<Temporary> temporaries) {
  std::ranges::sort(temporaries, {},
                    [](const Temporary &t) { return std::pair(-t.bytes, t.first); });
  int64_t steps = 0, totalBytes = 0;
  for (const Temporary &temporary : temporaries)
    steps = std::max(steps, temporary.last + 1);
  Occupancy occupancy(steps);
  for (Temporary &next : temporaries) {
    if (next.bytes == 0 || next.last < next.first)
      continue;
    next.offset = occupancy.place(next);
    totalBytes = std::max(totalBytes, next.offset + next.bytes);
    if (totalBytes > maxWorkspaceBytes)
      break;
  }
  return totalBytes;
}

LogicalResult planWorkspace(func::FuncOp function) {
  auto requirePlain = [](memref::AllocOp alloc) -> WalkResult {
    if (isPlainBuffer(alloc.getType()))
      return WalkResult::advance();
    if (Status size = countElements(alloc.getType().getShape()).status();
        alloc.getType().hasStaticShape() && !size.ok())
      return alloc.emitError() << "a temporary's " << size.message();
    return alloc.emitError() << "a temporary has type " << alloc.getType()
                             << ", but must be contiguous, of static size, and hold numbers";
  };
  if (function.walk(requirePlain).wasInterrupted())
    return failure();
  SmallVector<Temporary> temporaries = findTemporaries(function);
  int64_t totalBytes = assignOffsets(temporaries);
  if (totalBytes > maxWorkspaceBytes)
    return function.emitError() << "the workspace needs " << totalBytes
                                << " bytes or more, but the limit is " << maxWorkspaceBytes;

  ImplicitLocOpBuilder builder(function.getLoc(), function.getContext());
  function->setAttr(attr::workspaceBytes, builder.getI64IntegerAttr(totalBytes));
  (void)function.insertArgument(function.getNumArguments(),
                                MemRefType::get({totalBytes}, builder.getI8Type()), nullptr,
                                function.getLoc());
  for (Temporary &temporary : temporaries) {
    builder.setInsertionPoint(temporary.alloc);
    Value offset = arith::ConstantIndexOp::create(builder, temporary.offset);
    Value view = memref::ViewOp::create(builder, temporary.alloc.getType(),
                                        function.getArguments().back(), offset, ValueRange());
    temporary.alloc.replaceAllUsesWith(view);
    temporary.alloc.erase();
  }
  return success();
}

struct PlanWorkspacePass : impl::PlanWorkspacePassBase<PlanWorkspacePass> {
  void runOnOperation() override {
    if (failed(forEachFunction(getOperation(), planWorkspace)))
      signalPassFailure();
  }
};

} // namespace
} // namespace shardroute
