#include "CPU/RowLoops.h"
#include "Calls/Calls.h"
#include "Support/Structured.h"

#include <llvm/ADT/TypeSwitch.h>

using namespace mlir;

namespace shardroute {

#define GEN_PASS_DEF_TILEGATHERSPASS
#include "shardroute/Transforms/Passes.h.inc"

namespace {

/// A tile stays in the second cache. A list below the other bound does so too.
constexpr int64_t tileBytes = int64_t{128} << 10, minListBytes = int64_t{1} << 20;
/// So that no tile but the last ends in a part of a vector.
constexpr int64_t tileMultiple = 16;

/// The allocation or argument that a buffer lies in, or null if a branch chooses it.
Value memoryOf(Value buffer) {
  while (auto view = buffer.getDefiningOp<ViewLikeOpInterface>())
    buffer = view.getViewSource();
  Operation *maker = buffer.getDefiningOp();
  const bool isKnown = maker ? isa<memref::AllocOp, memref::GetGlobalOp>(maker)
                             : isa<func::FuncOp>(buffer.getParentBlock()->getParentOp());
  return isKnown ? buffer : nullptr;
}

bool mayOverlap(ValueRange buffers, ValueRange others) {
  for (Value buffer : buffers)
    for (Value other : others)
      if (isa<MemRefType>(other.getType()) &&
          (!memoryOf(buffer) || !memoryOf(other) || memoryOf(buffer) == memoryOf(other)))
        return true;
  return false;
}

/// Whether the op can run on one range of the loop after another, given slices of its operands.
bool canTile(linalg::GenericOp op, AffineDimExpr loop) {
  auto isPlainIn = [&](AffineMap map) {
    return llvm::all_of(map.getResults(), [&](AffineExpr position) {
      return position == loop || !position.isFunctionOfDim(loop.getPosition());
    });
  };
  auto keepsOrder = [&](OpOperand &init) {
    return op.getMatchingIndexingMap(&init).isFunctionOfDim(loop.getPosition()) ||
           combinerOf(op, init.getOperandNumber() - op.getNumDpsInputs());
  };
  auto isArithmetic = [](Operation &step) {
    return step.getNumRegions() == 0 && isMemoryEffectFree(&step) && !isa<linalg::IndexOp>(step);
  };
  return !op.hasDynamicShape() && llvm::all_of(op.getIndexingMapsArray(), isPlainIn) &&
         llvm::all_of(op.getDpsInitsMutable(), keepsOrder) &&
         llvm::all_of(*op.getBlock(), isArithmetic);
}

std::optional<ListReader> asReader(Operation *user, Value list) {
  auto op = dyn_cast<linalg::GenericOp>(user);
  if (!op || llvm::is_contained(op.getDpsInits(), list))
    return std::nullopt;
  llvm::SmallSetVector<AffineExpr, 1> firsts;
  for (OpOperand &operand : op->getOpOperands())
    if (operand.get() == list)
      firsts.insert(op.getMatchingIndexingMap(&operand).getResult(0));
  auto loop = firsts.size() == 1 ? dyn_cast<AffineDimExpr>(firsts[0]) : nullptr;
  if (!loop || !canTile(op, loop))
    return std::nullopt;
  return ListReader{op, loop.getPosition()};
}

/// A call of `take` or `peer_take`, with the ops that read its list.
class Gather {
public:
  explicit Gather(calls::Take call) : Gather(call, call.params(), nullptr) {}
  explicit Gather(calls::PeerTake call) : Gather(call, call.params().rows, call) {}

  void tileIfPossible() {
    if (!isLongList() || failed(findReaders()))
      return;
    const int64_t extent = listType.getDimSize(0),
                  fitting = tileBytes / (byteSize(listType) / extent);
    const int64_t step = std::max(tileMultiple, fitting - fitting % tileMultiple);
    if (step >= extent)
      return;
    builder.setInsertionPoint(readers.back().op);
    callIfOnPeers<calls::PeerOpen>();
    ownRows = findOwnRows();
    Value first = constant(0), end = constant(extent - extent % step);
    scf::ForOp::create(builder, first, end, constant(step), ValueRange(),
                       [&](OpBuilder &, Location, Value begin, ValueRange) {
                         emitTile(begin, step);
                         scf::YieldOp::create(builder);
                       });
    if (extent % step > 0)
      emitTile(end, extent % step);
    callIfOnPeers<calls::PeerClose>();
    for (Operation *user : llvm::SetVector<Operation *>(llvm::from_range, list.getUsers()))
      user->erase();
    list.getDefiningOp()->erase();
  }

private:
  template <typename Take>
  Gather(Take call, runtime::RowsParams params, calls::PeerTake onPeers)
      : call(call), onPeers(onPeers), params(params), table(call.table()), slots(call.slots()),
        list(call.list()), listType(cast<MemRefType>(list.getType())),
        builder(call.getLoc(), call) {}

  bool isLongList() const {
    ArrayRef<int64_t> index = cast<ShapedType>(slots.getType()).getShape();
    return params.outer == 1 && !params.perEntry && list.getDefiningOp<memref::AllocOp>() &&
           byteSize(listType) >= minListBytes && !index.empty() &&
           index.front() == listType.getDimSize(0);
  }

  /// All work moves to the last reader. Nothing that it passes may communicate, and no part of it
  /// may write what another reads.
  LogicalResult findReaders() {
    llvm::SmallPtrSet<Operation *, 2> pending(llvm::from_range, list.getUsers());
    pending.erase(call);
    for (Operation *op = call->getNextNode(); op && !pending.empty(); op = op->getNextNode()) {
      if (pending.erase(op)) {
        std::optional<ListReader> reader = asReader(op, list);
        if (!reader || !isIndependent(reader->op))
          return failure();
        readers.push_back(*reader);
      } else if (!isa<memref::AllocOp>(op) && !isMemoryEffectFree(op) && !isPreparation(op)) {
        return failure();
      }
    }
    return success(pending.empty() && !readers.empty());
  }

  bool isIndependent(linalg::GenericOp op) {
    return !mayOverlap(op.getOutputs(), call.getBuffers()) &&
           llvm::none_of(readers, [&](ListReader earlier) {
             return mayOverlap(op.getOutputs(), earlier.op->getOperands()) ||
                    mayOverlap(earlier.op.getOutputs(), op->getOperands());
           });
  }

  /// Whether the op sets where a later reader's sums start.
  bool isPreparation(Operation *op) {
    return isa<calls::Fill, calls::Copy>(op) && !mayOverlap(op->getOperands(), call.getBuffers()) &&
           llvm::none_of(readers, [&](ListReader earlier) {
             return mayOverlap(op->getOperands(), earlier.op->getOperands());
           });
  }

  Value constant(int64_t value) { return arith::ConstantIndexOp::create(builder, value); }

  template <typename Step>
  void callIfOnPeers() {
    if (onPeers)
      Step::with(onPeers.params(), call.getTables())
          .call(builder, {table, onPeers.scratch()}, call.getGroup());
  }

  /// Empty unless all readers can take rows from the table.
  std::optional<OwnRows> findOwnRows() {
    OwnRows rows{table, slots, list};
    if (params.absentFront > 0 || params.absentBack > 0 ||
        !llvm::all_of(readers, [&](ListReader reader) { return rows.suit(reader); }))
      return std::nullopt;
    rows.firstSlot = onPeers ? findFirstSlot() : constant(0);
    return rows;
  }

  /// Ranks share code, so the runtime has to tell.
  Value findFirstSlot() {
    Value found = memref::AllocOp::create(builder, MemRefType::get({}, builder.getI64Type()));
    calls::PeerFirst::with(onPeers.params(), call.getTables())
        .call(builder, found, call.getGroup());
    return arith::IndexCastOp::create(builder, builder.getIndexType(),
                                      memref::LoadOp::create(builder, found));
  }

  void emitTile(Value begin, int64_t extent) {
    const int64_t indexRank = cast<ShapedType>(slots.getType()).getRank();
    Value tileSlots =
        sliceAlong(builder, slots, builder.getMultiDimIdentityMap(indexRank), 0, begin, extent);
    if (!ownRows)
      return copyTile(tileSlots, begin, extent);
    auto branch =
        scf::IfOp::create(builder, ownRows->cover(builder, tileSlots), /*withElseRegion=*/true);
    const OpBuilder::InsertionGuard guard(builder);
    builder.setInsertionPointToStart(branch.thenBlock());
    for (ListReader reader : readers)
      ownRows->feed(builder, reader, begin, extent);
    builder.setInsertionPointToStart(branch.elseBlock());
    copyTile(tileSlots, begin, extent);
  }

  void copyTile(Value tileSlots, Value begin, int64_t extent) {
    Shape shape = listType.getShape().vec();
    shape.front() = extent;
    Value tile =
        memref::AllocOp::create(builder, MemRefType::get(shape, listType.getElementType()));

    runtime::RowsParams fewer = params;
    fewer.count = params.count / listType.getDimSize(0) * extent;
    if (onPeers)
      calls::PeerRead::with({fewer, onPeers.params().stagingBytes}, call.getTables())
          .call(builder, {tileSlots, tile, onPeers.scratch()}, call.getGroup());
    else
      calls::Take::with(fewer).call(builder, {table, tileSlots, tile}, call.getGroup());

    for (auto [op, loop] : readers) {
      SmallVector<Value> operands;
      for (OpOperand &operand : op->getOpOperands())
        operands.push_back(operand.get() == list ? tile
                                                 : sliceAlong(builder, operand.get(),
                                                              op.getMatchingIndexingMap(&operand),
                                                              loop, begin, extent));
      builder.clone(*op)->setOperands(operands);
    }
  }

  CallOp call;
  /// The same call, or null if it is local.
  calls::PeerTake onPeers;
  runtime::RowsParams params;
  Value table, slots, list;
  MemRefType listType;
  ImplicitLocOpBuilder builder;
  SmallVector<ListReader> readers;
  std::optional<OwnRows> ownRows;
};

void tileGathers(func::FuncOp function) {
  SmallVector<Operation *> onBuffers;
  function.walk([&](CallOp call) {
    if (isa<calls::Take, calls::PeerTake>(*call) &&
        llvm::all_of(call.getOperandTypes(), isPlainBuffer))
      onBuffers.push_back(call);
  });
  for (Operation *op : onBuffers)
    TypeSwitch<Operation *>(op).Case<calls::Take, calls::PeerTake>(
        [](auto take) { Gather(take).tileIfPossible(); });
}

struct TileGathersPass : impl::TileGathersPassBase<TileGathersPass> {
  void runOnOperation() override {
    // A preparer's tables may be the caller's, for which only `peer_take` can allocate a copy.
    auto tileAllButPreparer = [](func::FuncOp entry) {
      tileGathers(entry);
      if (func::FuncOp backward = backwardOf(entry))
        tileGathers(backward);
      return success();
    };
    if (failed(forEachEntry(getOperation(), tileAllButPreparer)))
      signalPassFailure();
  }
};

} // namespace
} // namespace shardroute
