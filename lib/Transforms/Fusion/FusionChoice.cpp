#include "Fusion/FusionChoice.h"

#include "Fusion/Pointwise.h"

#include <mlir/IR/Iterators.h>

using namespace mlir;

namespace shardroute {
namespace {

/// Larger bodies run out of registers, and take long to compile.
constexpr int64_t maxBodyOps = 128;

int64_t countSteps(linalg::LinalgOp op) { return std::ssize(op.getBlock()->getOperations()) - 1; }

/// Visits users before producers, so that all reads of a tensor are known when it is decided.
class Planner {
public:
  explicit Planner(FusionChoice &plan) : plan(plan) {}

  void visit(Operation *op) {
    auto structured = dyn_cast<linalg::LinalgOp>(op);
    if (AffineMap positions = sourcePositions(op))
      visitView(op, positions);
    else if (!structured || !structured.hasPureTensorSemantics())
      stored.insert_range(op->getOperands());
    else if (isPointwise(structured))
      visitPointwise(structured);
    else
      visitOther(structured);
  }

  /// A view is inlined if its source is.
  void finish() {
    for (Operation *view : llvm::reverse(views))
      if (plan.inlined.contains(view->getOperand(0)))
        plan.inlined.insert(view->getResult(0));
  }

private:
  /// A root, and the element that it reads as a function of its loops.
  using Read = std::pair<Operation *, AffineMap>;

  SmallVector<Read> takeReads(Value tensor) { return reads[tensor].takeVector(); }

  void visitView(Operation *view, AffineMap positions) {
    views.push_back(view);
    for (auto [root, position] : takeReads(view->getResult(0)))
      reads[view->getOperand(0)].insert({root, positions.compose(position)});
    if (stored.contains(view->getResult(0)))
      stored.insert(view->getOperand(0));
  }

  void visitPointwise(linalg::LinalgOp op) {
    Value result = op->getResult(0);
    SmallVector<Read> all = takeReads(result);
    if (countSteps(op) == 0 || isa<linalg::FillOp>(op) || isInlinedAtNoCost(op, all)) {
      plan.inlined.insert(result);
      for (auto [root, position] : all)
        noteElement(op, root, position);
    }
    if (!plan.inlined.contains(result) || stored.contains(result)) {
      plan.roots.push_back(op);
      noteElement(op, op,
                  AffineMap::getMultiDimIdentityMap(loopsOfRoot(op).size(), op.getContext()));
    }
  }

  void visitOther(linalg::LinalgOp op) {
    plan.roots.push_back(op);
    stored.insert_range(op.getDpsInits());
    notePass(op, op, AffineMap::getMultiDimIdentityMap(op.getNumLoops(), op.getContext()));
  }

  /// Whether one loop nest does all the reading, and would compute no more than the op does.
  bool isInlinedAtNoCost(linalg::LinalgOp op, ArrayRef<Read> all) {
    Value result = op->getResult(0);
    if (all.empty() || stored.contains(result) || !llvm::all_equal(llvm::make_first_range(all)))
      return false;
    auto root = cast<linalg::LinalgOp>(all.front().first);
    const int64_t steps = countSteps(op) * std::ssize(passesFor(op, all.front().second));
    Result<int64_t> points = countElements(loopsOfRoot(root));
    return root->getBlock() == op->getBlock() && points.ok() &&
           *points <= product(loopsOfRoot(op)) / std::ssize(all) &&
           bodyOps[root] + steps * std::ssize(all) <= maxBodyOps;
  }

  void noteElement(linalg::LinalgOp op, Operation *root, AffineMap position) {
    if (OpOperand *init = op.getDpsInitOperand(0); op.payloadUsesValueFromOperand(init))
      reads[init->get()].insert({root, position});
    for (AffineMap loops : passesFor(op, position))
      notePass(op, root, loops);
  }

  void notePass(linalg::LinalgOp op, Operation *root, AffineMap loops) {
    bodyOps[root] += countSteps(op);
    for (OpOperand *input : op.getDpsInputOperands())
      if (op.payloadUsesValueFromOperand(input))
        reads[input->get()].insert({root, op.getMatchingIndexingMap(input).compose(loops)});
  }

  FusionChoice &plan;
  DenseMap<Value, llvm::SetVector<Read, SmallVector<Read>>> reads;
  /// The tensors that something needs in memory.
  DenseSet<Value> stored;
  DenseMap<Operation *, int64_t> bodyOps;
  SmallVector<Operation *> views;
};

} // namespace

FusionChoice::FusionChoice(func::FuncOp function) {
  Planner planner(*this);
  function.walk<WalkOrder::PreOrder, ReverseIterator>([&](Operation *op) { planner.visit(op); });
  planner.finish();
}

SmallVector<int64_t> loopsOfRoot(linalg::LinalgOp root) {
  return isPointwise(root) ? llvm::to_vector(root.getShape(root.getDpsInitOperand(0)))
                           : root.getStaticLoopRanges();
}

} // namespace shardroute
