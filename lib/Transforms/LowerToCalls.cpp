#include "Calls.h"

#include "shardroute/Runtime/ABI.h"
#include "shardroute/Runtime/Device.h"
#include "shardroute/Runtime/Errors.h"

#include <llvm/ADT/TypeSwitch.h>

using namespace mlir;

namespace shardroute {

#define GEN_PASS_DEF_LOWERTOCALLSPASS
#include "shardroute/Transforms/Passes.h.inc"

namespace {

using namespace runtime;

/// A function of ABI.h. It takes the op's operands, its results, and then scratch memory if it
/// has any.
struct Call {
  StringRef callee;
  Shape params;
  std::optional<int64_t> scratchBytes;
  /// The result is the first operand, changed in place.
  bool inPlace = false;
  /// An op that the call does too, and whose operands it takes instead.
  Operation *fusedProducer = nullptr;
};

Slab slabOf(ShapedType type, int64_t dim) {
  ArrayRef<int64_t> shape = type.getShape();
  return {product(shape.take_front(dim)), shape[dim],
          product(shape.drop_front(dim + 1)) * elementBytes(type)};
}

Slab flatSlabOf(ShapedType type) { return {1, type.getNumElements(), elementBytes(type)}; }

ElementType elementsOf(ShapedType type) { return *toElementType(type.getElementType()); }

std::string describe(Location loc) {
  if (auto file = loc->findInstanceOf<FileLineColLoc>())
    return concat(file.getFilename().str(), ":", file.getLine(), ":", file.getColumn());
  auto name = loc->findInstanceOf<NameLoc>();
  return name ? name.getName().str() : "an index op of unknown location";
}

/// Whether the op writes rows [owner, request, ...] only for an all-to-all to carry them between
/// owners and askers. One call then does both, and the rank's own rows skip the exchange.
bool fusesIntoExchange(Operation *op) {
  if (!isa_and_nonnull<TakeOp, SpreadOp>(op) || !op->hasOneUse())
    return false;
  auto exchange = dyn_cast<AllToAllOp>(*op->user_begin());
  if (!exchange || exchange->getBlock() != op->getBlock())
    return false;
  auto connects = [](const Cut &owners, const Cut &askers) {
    return owners.dim == 0 && commonExtent(owners.sizes) == 1 && askers.dim == 1;
  };
  ResolvedTransfer transfer = *resolveTransfer(exchange);
  if (auto take = dyn_cast<TakeOp>(op))
    return take.getDim() == 0 && take.getSlots().getType().getRank() == 2 &&
           connects(*transfer.from, *transfer.to);
  return cast<SpreadOp>(op).getDim() == 0 && connects(*transfer.to, *transfer.from);
}

class CallSelector {
public:
  explicit CallSelector(DLDeviceType device) : device(device) {}

  std::optional<Call> select(Operation *op) {
    return llvm::TypeSwitch<Operation *, std::optional<Call>>(op)
        .Case<RouteOp, LocateOp, CheckOp, TakeOp, PickOp, SpreadOp, SortOp, AccumulateOp,
              TransferOpInterface>([&](auto typed) { return callFor(typed); })
        .Default(std::nullopt);
  }

  ArrayRef<std::string> sites() const { return places; }

private:
  template <typename Op>
  static Shape routeParams(Op op, Value slots) {
    RankedTensorType index = op.getIndex().getType();
    RouteParams params{.count = index.getNumElements(),
                       .indexBytes = elementBytes(index),
                       .slotBytes = elementBytes(slots.getType()),
                       .extent = total(op.getRows()),
                       .hasIgnore = op.getIgnore().has_value(),
                       .ignore = op.getIgnore().value_or(0)};
    return callParams(RouteCall{params, std::ssize(op.getRows())}, op.getRows().vec());
  }

  static Call callFor(RouteOp op) { return {"route", routeParams(op, op.getRequests())}; }
  static Call callFor(LocateOp op) { return {"locate", routeParams(op, op.getSlots())}; }

  Call callFor(CheckOp op) {
    places.push_back(describe(op.getLoc()));
    return {"check", callParams(CheckParams{op.getWrap(), op.getExtent(), std::ssize(places) - 1})};
  }

  /// `table` has a dimension of entries after its rows if `perEntry` is set.
  static RowsParams rowsParams(ShapedType table, ShapedType slots, int64_t dim, bool wrap,
                               bool perEntry, bool zeroFiller) {
    return {.outer = slabOf(table, dim).outer,
            .rows = table.getDimSize(dim),
            .count = slots.getNumElements(),
            .rowBytes = slabOf(table, dim + perEntry).innerBytes,
            .slotBytes = elementBytes(slots),
            .wrap = wrap,
            .perEntry = perEntry,
            .zeroFiller = zeroFiller};
  }

  static RowsParams rowsParams(TakeOp op) {
    return rowsParams(op.getTable().getType(), op.getSlots().getType(), op.getDim(), op.getWrap(),
                      /*perEntry=*/false, op.getZeroFiller());
  }

  static Call callFor(TakeOp op) { return {"take", callParams(rowsParams(op))}; }

  static Call callFor(PickOp op) {
    return {"take",
            callParams(rowsParams(op.getAnswers().getType(), op.getOwners().getType(), op.getDim(),
                                  op.getWrap(), /*perEntry=*/true, /*zeroFiller=*/true))};
  }

  static RowsParams rowsParams(SpreadOp op) {
    return rowsParams(op.getType(), op.getOwners().getType(), op.getDim(), /*wrap=*/true,
                      /*perEntry=*/true, /*zeroFiller=*/false);
  }

  static Call callFor(SpreadOp op) { return {"put", callParams(rowsParams(op))}; }

  Call callFor(SortOp op) const {
    RankedTensorType slots = op.getSlots().getType();
    SortParams params{slots.getNumElements(),
                      resolveAxis(op, op.getAxisAttr())->entryOf(op.getRows()), elementBytes(slots),
                      op.getWrap()};
    return {"sort", callParams(params), scratchBytes(device, params)};
  }

  Call callFor(AccumulateOp op) const {
    Slab table = slabOf(op.getType(), op.getDim());
    RankedTensorType order = op.getOrder().getType();
    AccumulateParams params{.outer = table.outer,
                            .rows = table.extent,
                            .count = order.getDimSize(1),
                            .width = table.innerBytes / elementBytes(op.getType()),
                            .slotBytes = elementBytes(order),
                            .type = elementsOf(op.getType()),
                            .widenF32 = op.getWiden()};
    return {"accumulate", callParams(params), scratchBytes(device, params), /*inPlace=*/true};
  }

  static Call callFor(TransferOpInterface op) {
    ResolvedTransfer transfer = *resolveTransfer(op);
    RankedTensorType input = op.getInput().getType();
    if (isa<SliceOp>(op))
      return {"slice", callParams(slabOf(input, transfer.to->dim), transfer.to->sizes)};
    if (Operation *producer = op.getInput().getDefiningOp(); fusesIntoExchange(producer)) {
      auto take = dyn_cast<TakeOp>(producer);
      return {.callee = take ? "serve" : "deliver",
              .params =
                  take ? callParams(rowsParams(take), transfer.to->sizes)
                       : callParams(rowsParams(cast<SpreadOp>(producer)), transfer.from->sizes),
              .scratchBytes = byteSize(input),
              .fusedProducer = producer};
    }
    int64_t ranks = resolveAxis(op, op.getAxis())->size;
    return transfer.reduction ? combine(input, transfer, ranks) : move(op, transfer, ranks);
  }

  static Call combine(ShapedType input, const ResolvedTransfer &transfer, int64_t ranks) {
    const std::optional<Cut> &to = transfer.to;
    Shape sizes = to ? to->sizes : defaultSizes(input.getNumElements(), ranks);
    CombineParams params{elementsOf(input), *transfer.reduction,
                         to ? slabOf(input, to->dim) : flatSlabOf(input),
                         to ? transfer.resultShape[to->dim] : sizes.front(), ranks};
    return {to ? "reduce_scatter" : "all_reduce", callParams(params, sizes), params.scratchBytes()};
  }

  static Call move(TransferOpInterface op, const ResolvedTransfer &transfer, int64_t ranks) {
    auto output = cast<ShapedType>(op->getResult(0).getType());
    const std::optional<Cut> &from = transfer.from, &to = transfer.to;
    MoveParams params{CollectiveKind::AllGather,
                      MoveParams::Target::Everywhere,
                      {},
                      from ? slabOf(output, from->dim) : flatSlabOf(output)};
    SmallVector<Shape> sizes = {from ? from->sizes : Shape(ranks, 0)};
    if (!from) {
      params.kind = CollectiveKind::Broadcast;
      sizes[0][*transfer.sourceRoot] = output.getNumElements();
    } else if (to) {
      params.kind = transfer.sourceRoot   ? CollectiveKind::Scatter
                    : transfer.targetRoot ? CollectiveKind::Gather
                                          : CollectiveKind::AllToAll;
      params.target =
          from->dim == to->dim ? MoveParams::Target::SameDim : MoveParams::Target::OtherDim;
      params.input = slabOf(op.getInput().getType(), to->dim);
      sizes.push_back(to->sizes);
    }
    return {"move", callParams(params, sizes), params.scratchBytes()};
  }

  DLDeviceType device;
  std::vector<std::string> places;
};

void replaceWithCall(Operation *op, const Call &call) {
  ImplicitLocOpBuilder builder(op->getLoc(), op);
  SmallVector<Value> buffers = (call.fusedProducer ? call.fusedProducer : op)->getOperands();
  SmallVector<int64_t> writes;
  SmallVector<Type> updated;
  auto addOutput = [&](Type type) {
    writes.push_back(std::ssize(buffers));
    buffers.push_back(tensor::EmptyOp::create(builder, type, ValueRange()));
  };
  if (call.inPlace)
    writes.push_back(0);
  else
    llvm::for_each(op->getResultTypes(), addOutput);
  if (call.scratchBytes)
    addOutput(RankedTensorType::get({*call.scratchBytes}, builder.getI8Type()));
  for (int64_t written : writes)
    updated.push_back(buffers[written].getType());
  auto replacement = CallOp::create(builder, updated, call.callee, buffers, writes, call.params);
  op->replaceAllUsesWith(replacement.getUpdated().take_front(op->getNumResults()));
  op->erase();
  if (call.fusedProducer)
    call.fusedProducer->erase();
}

/// Whether the op's tables can be read for one rank.
bool isSpecialized(Operation *op) {
  return op->getParentOfType<func::FuncOp>()->hasAttr(attr::rank);
}

struct LowerToCallsPass : impl::LowerToCallsPassBase<LowerToCallsPass> {
  using Base::Base;

  void runOnOperation() override {
    if (device != "cpu" && device != "cuda") {
      emitError(UnknownLoc::get(&getContext()))
          << "unknown device '" << device.getValue() << "'; choose cpu or cuda";
      return signalPassFailure();
    }
    CallSelector selector(device == "cuda" ? kDLCUDA : kDLCPU);
    auto lowerOp = [&](Operation *op) -> WalkResult {
      if (!isa<ShardDialect>(op->getDialect()) || isa<CallOp>(op))
        return WalkResult::advance();
      if (!isSpecialized(op))
        return op->emitOpError("is in a function for all ranks; run shard-specialize first");
      if (fusesIntoExchange(op))
        return WalkResult::advance();
      std::optional<Call> call = selector.select(op);
      if (!call)
        return op->emitOpError("is not a kernel or a collective; run shard-lower-index-ops first");
      replaceWithCall(op, *call);
      return WalkResult::advance();
    };
    if (failed(forEachFunction(getOperation(), [&](func::FuncOp function) {
          return failure(failed(requireStaticTypes(function, "shard-specialize")) ||
                         function.walk(lowerOp).wasInterrupted());
        })))
      return signalPassFailure();
    getOperation()->setAttr(
        attr::sites,
        Builder(&getContext()).getStrArrayAttr(llvm::to_vector_of<StringRef>(selector.sites())));
  }
};

} // namespace
} // namespace shardroute
