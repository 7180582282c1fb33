// A block's ops are listed anew. A collective waits in a bucket for others of its kind, and so do
// the ops that need it, until another collective or an op with effects needs one of those.

#include "Support/Structured.h"

#include <llvm/ADT/MapVector.h>
#include <mlir/Dialect/Utils/IndexingUtils.h>

using namespace mlir;

namespace shardroute {

#define GEN_PASS_DEF_COMBINECOLLECTIVESPASS
#include "shardroute/Transforms/Passes.h.inc"

namespace {

/// Beyond the first, copying a tensor into a bucket takes longer than a collective's latency.
constexpr int64_t mostBytesOfOne = 1 << 20, mostBytes = 16 << 20;
constexpr size_t mostMembers = 64;

int64_t bytesOf(Operation *op) {
  return std::max(byteSize(cast<ShapedType>(op->getOperand(0).getType())),
                  byteSize(cast<ShapedType>(op->getResult(0).getType())));
}

bool mayCombine(Operation *op) {
  auto isStatic = [](Type type) { return cast<ShapedType>(type).hasStaticShape(); };
  // Kernels trust the exchanges of a route, and some share their call.
  auto isOfRoute = [](Operation *other) {
    return isa_and_nonnull<ShapedOpInterface>(other) && !isa<TransferOpInterface>(other);
  };
  if (!isa<AllReduceOp, AllGatherOp, ReduceScatterOp, AllToAllOp>(op) ||
      !isStatic(op->getOperand(0).getType()) || !isStatic(op->getResult(0).getType()) ||
      bytesOf(op) == 0 || bytesOf(op) > mostBytesOfOne ||
      (!isa<AllReduceOp>(op) &&
       (isOfRoute(op->getOperand(0).getDefiningOp()) || llvm::any_of(op->getUsers(), isOfRoute))))
    return false;
  const ResolvedTransfer transfer = *resolveTransfer(cast<TransferOpInterface>(op));
  auto isEven = [](const std::optional<Cut> &cut) {
    return !cut || (!cut->sizes.empty() && llvm::all_equal(cut->sizes));
  };
  return isEven(transfer.from) && isEven(transfer.to) &&
         (!transfer.from || !transfer.to || transfer.from->dim != transfer.to->dim);
}

/// Makes one op of several. Each tensor becomes a matrix with a row for each of its blocks.
class Merger {
public:
  explicit Merger(ArrayRef<Operation *> ops, Operation *anchor)
      : ops(ops), builder(ops.front()->getLoc(), anchor),
        axis(cast<TransferOpInterface>(ops.front()).getAxis()),
        ranks(resolveAxis(ops.front(), axis)->size) {}

  void run() {
    SmallVector<Value> packed;
    for (Operation *op : ops)
      packed.push_back(pack(op->getOperand(0), transferOf(op).to));
    Value received = exchange(tensor::ConcatOp::create(builder, 1, packed));
    const int64_t rows = cast<ShapedType>(received.getType()).getDimSize(0);
    int64_t start = 0;
    for (auto [op, sent] : llvm::zip_equal(ops, packed)) {
      const int64_t width = cast<ShapedType>(sent.getType()).getDimSize(1);
      Value own = tensor::ExtractSliceOp::create(builder, received, numbers({0, start}),
                                                 numbers({rows, width}), numbers({1, 1}));
      start += width;
      op->getResult(0).replaceAllUsesWith(unpack(
          own, cast<ShapedType>(op->getResult(0).getType()).getShape(), transferOf(op).from));
    }
    for (Operation *op : ops)
      op->erase();
  }

private:
  static Transfer transferOf(Operation *op) { return cast<TransferOpInterface>(op).getTransfer(); }

  SmallVector<OpFoldResult> numbers(ArrayRef<int64_t> list) {
    return getAsIndexOpFoldResult(builder.getContext(), list);
  }

  Value reshaped(Value tensor, ArrayRef<int64_t> shape) {
    const auto type = cast<RankedTensorType>(tensor.getType());
    auto allOf = [](int64_t dims) {
      return SmallVector<ReassociationIndices>(dims > 0, llvm::to_vector<2>(llvm::seq(dims)));
    };

    if (type.getRank() != 1)
      tensor = type.getRank() == 0
                   ? Value(tensor::ExpandShapeOp::create(builder, type.clone(1), tensor, allOf(0)))
                   : tensor::CollapseShapeOp::create(builder, tensor, allOf(type.getRank()));
    if (shape.size() == 1)
      return tensor;
    return shape.empty() ? Value(tensor::CollapseShapeOp::create(builder, tensor, allOf(0)))
                         : tensor::ExpandShapeOp::create(builder, type.clone(shape), tensor,
                                                         allOf(std::ssize(shape)));
  }

  /// Sees the tensor as [first, second, rest], and trades the first two.
  Value swapped(Value tensor, int64_t first, int64_t second) {
    if (first == 1 || second == 1)
      return tensor;
    const auto type = cast<ShapedType>(tensor.getType());
    const int64_t rest = type.getNumElements() / first / second;
    Value room =
        emptyTensor(builder, RankedTensorType::get({second, first, rest}, type.getElementType()));
    return linalg::TransposeOp::create(builder, reshaped(tensor, {first, second, rest}), room,
                                       ArrayRef<int64_t>{1, 0, 2})
        ->getResult(0);
  }

  Value pack(Value tensor, const std::optional<Cut> &split) {
    const auto type = cast<ShapedType>(tensor.getType());
    const int64_t blocks = split ? ranks : 1;
    if (split)
      tensor = swapped(tensor, product(type.getShape().take_front(split->dim)), ranks);
    return reshaped(tensor, {blocks, type.getNumElements() / blocks});
  }

  Value unpack(Value blocks, ArrayRef<int64_t> shape, const std::optional<Cut> &joined) {
    return reshaped(
        joined ? swapped(blocks, ranks, product(shape.take_front(joined->dim))) : blocks, shape);
  }

  Value exchange(Value matrix) {
    const DenseI64ArrayAttr even;
    const IntegerAttr unnumbered;
    if (auto op = dyn_cast<AllReduceOp>(ops.front()))
      return build<AllReduceOp>(builder, matrix, axis, op.getReduction(), unnumbered);
    if (auto op = dyn_cast<ReduceScatterOp>(ops.front()))
      return build<ReduceScatterOp>(builder, matrix, axis, op.getReduction(), 0, even, unnumbered);
    if (isa<AllGatherOp>(ops.front()))
      return build<AllGatherOp>(builder, matrix, axis, 0, even, unnumbered);
    return reshaped(build<AllToAllOp>(builder, matrix, axis, 1, even, 0, even, unnumbered),
                    cast<ShapedType>(matrix.getType()).getShape());
  }

  ArrayRef<Operation *> ops;
  ImplicitLocOpBuilder builder;
  AxisAttr axis;
  int64_t ranks;
};

class Scheduler {
public:
  void run(Block &block) {
    for (Operation *op : llvm::to_vector(llvm::make_pointer_range(block))) {
      Kinds needed = neededBy(op);
      const bool isCollective =
          op->walk([](CollectiveOpInterface) { return WalkResult::interrupt(); }).wasInterrupted();
      if (op->hasTrait<OpTrait::IsTerminator>())
        needed = llvm::to_vector_of<Kind, 2>(llvm::make_first_range(buckets));
      if (!needed.empty() && !isCollective && !op->hasTrait<OpTrait::IsTerminator>() &&
          isMemoryEffectFree(op)) {
        waiting.insert({op, needed});
        continue;
      }
      for (const Kind &kind : needed)
        flush(kind);
      if (mayCombine(op))
        add(op);
    }
  }

private:
  using Kind = std::tuple<OperationName, Attribute, Attribute, Type>;
  using Kinds = SmallVector<Kind, 2>;
  struct Bucket {
    SmallVector<Operation *> ops;
    int64_t bytes = 0;
  };

  static Kind kindOf(Operation *op) {
    return {op->getName(), op->getAttr("axis"), op->getAttr("reduction"),
            cast<ShapedType>(op->getResult(0).getType()).getElementType()};
  }

  /// The buckets whose results the op needs, however indirectly.
  Kinds neededBy(Operation *op) const {
    Kinds needed;
    for (Value input : inputsOf(op))
      if (const auto *found = waiting.find(input.getDefiningOp()); found != waiting.end())
        for (const Kind &kind : found->second)
          if (!llvm::is_contained(needed, kind))
            needed.push_back(kind);
    return needed;
  }

  void add(Operation *op) {
    const Kind kind = kindOf(op);
    if (buckets[kind].ops.size() == mostMembers || buckets[kind].bytes + bytesOf(op) > mostBytes)
      flush(kind);
    buckets[kind].ops.push_back(op);
    buckets[kind].bytes += bytesOf(op);
    waiting.insert({op, {kind}});
  }

  /// Puts the collective in the place of its last member, and what has waited for it behind that.
  void flush(const Kind &kind) {
    const Bucket bucket = std::exchange(buckets[kind], {});
    if (bucket.ops.empty())
      return;
    const DenseSet<Operation *> members(llvm::from_range, bucket.ops);
    Operation *last = bucket.ops.back(), *anchor = last->getNextNode();
    SmallVector<Operation *> early;
    for (auto &[op, needed] : waiting) {
      if (!members.contains(op) && llvm::is_contained(needed, kind) && op->isBeforeInBlock(last))
        early.push_back(op);
      llvm::erase(needed, kind);
    }
    waiting.remove_if([](const auto &entry) { return entry.second.empty(); });
    for (Operation *op : early)
      op->moveBefore(anchor);
    if (bucket.ops.size() > 1)
      Merger(bucket.ops, last->getNextNode()).run();
  }

  llvm::MapVector<Kind, Bucket> buckets;
  /// The members of buckets and the ops that need them, each after those that it needs.
  llvm::MapVector<Operation *, Kinds> waiting;
};

struct CombineCollectivesPass : impl::CombineCollectivesPassBase<CombineCollectivesPass> {
  void runOnOperation() override {
    if (failed(forEachFunction(getOperation(), [](func::FuncOp function) -> LogicalResult {
          if (failed(requirePerRank(function)) ||
              failed(requireStaticMesh(lookupMesh(function, perRankMesh(function)))))
            return failure();
          if (function->hasAttr(attr::rank))
            return function.emitError("collectives must be combined before shard-specialize");
          function.walk([](Block *block) {
            if (isa<func::FuncOp, scf::ForOp, scf::IfOp>(block->getParentOp()))
              Scheduler().run(*block);
          });
          return success();
        })))
      signalPassFailure();
  }
};

} // namespace
} // namespace shardroute
