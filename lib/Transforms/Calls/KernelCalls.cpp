// The calls for the local kernels, and for the collectives with constant splits.

#include "Calls/CallSelection.h"

#include "shardroute/Dialect/Resharding.h"

#include <llvm/ADT/TypeSwitch.h>

using namespace mlir;

namespace shardroute {
namespace {

using namespace runtime;

Slab flatSlabOf(ShapedType type) { return {1, type.getNumElements(), elementBytes(type)}; }

ElementType elementsOf(ShapedType type) { return *toElementType(type.getElementType()); }

class CallSelector {
public:
  explicit CallSelector(CallTarget &target) : target(target) {}

  std::optional<Call> select(Operation *op) {
    return llvm::TypeSwitch<Operation *, std::optional<Call>>(op)
        .Case<RouteOp, LocateOp, CheckOp, TakeOp, LookupOp, PickOp, SpreadOp, SortOp, AccumulateOp,
              CumsumOp, ArgsortOp, ReshardOp, HaloOp, TransferOpInterface>(
            [&](auto typed) { return callFor(typed); })
        .Default(std::nullopt);
  }

private:
  template <typename Function, typename Op>
  static Call routing(Op op, Value slots) {
    return {Function::with({routeParamsOf(op, slots), std::ssize(op.getRows())},
                           tablesOf(op.getRows().vec()))};
  }

  static Call callFor(RouteOp op) { return routing<calls::Route>(op, op.getRequests()); }
  static Call callFor(LocateOp op) { return routing<calls::Locate>(op, op.getSlots()); }

  Call callFor(CheckOp op) {
    return {calls::Check::with({op.getWrap(), op.getExtent(), target.addSite(op)})};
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
            .zeroFiller = zeroFiller,
            .type = elementsOf(table)};
  }

  static RowsParams rowsParams(TakeOp op) {
    return rowsParams(op.getTable().getType(), op.getSlots().getType(), op.getDim(), op.getWrap(),
                      /*perEntry=*/false, op.getZeroFiller());
  }

  static Call callFor(TakeOp op) { return {calls::Take::with(rowsParams(op))}; }

  Call callFor(LookupOp op) {
    const Slab table = slabOf(op.getTable().getType(), op.getDim());
    const RankedTensorType index = op.getIndex().getType();
    const RouteParams positions{
        index.getNumElements(), elementBytes(index),        0,
        table.extent,           op.getIgnore().has_value(), op.getIgnore().value_or(0)};
    return {calls::Lookup::with(
        {{positions, op.getWrap(), target.addSite(op)}, table.outer, table.innerBytes})};
  }

  static Call callFor(PickOp op) {
    return {calls::Take::with(rowsParams(op.getAnswers().getType(), op.getOwners().getType(),
                                         op.getDim(), op.getWrap(), /*perEntry=*/true,
                                         /*zeroFiller=*/true))};
  }

  static RowsParams rowsParams(SpreadOp op) {
    return rowsParams(op.getType(), op.getOwners().getType(), op.getDim(), /*wrap=*/true,
                      /*perEntry=*/true, /*zeroFiller=*/false);
  }

  static Call callFor(SpreadOp op) { return {calls::Put::with(rowsParams(op))}; }

  Call callFor(SortOp op) const {
    RankedTensorType slots = op.getSlots().getType();
    SortParams params{slots.getNumElements(),
                      resolveAxis(op, op.getAxisAttr())->entryOf(op.getRows()), elementBytes(slots),
                      op.getWrap()};
    return {calls::Sort::with(params), scratchBytes(target.device, params)};
  }

  Call callFor(AccumulateOp op) const {
    RankedTensorType order = op.getOrder().getType();
    AccumulateParams params =
        sumParamsOf(op, op.getDim(), order.getDimSize(1), elementBytes(order), op.getWiden());
    return {calls::Accumulate::with(params), scratchBytes(target.device, params)};
  }

  Call callFor(CumsumOp op) const {
    const Slab slab = slabOf(op.getType(), op.getDim());
    const CumsumParams params{slab.outer, slab.extent, slab.innerBytes / elementBytes(op.getType()),
                              elementsOf(op.getType()), op.getReverse()};
    return {calls::Cumsum::with(params), scratchBytes(target.device, params)};
  }

  Call callFor(ArgsortOp op) const {
    const RankedTensorType input = op.getInput().getType();
    const Slab slab = slabOf(input, op.getDim());
    const ArgsortParams params{slab.outer,
                               slab.extent,
                               slab.innerBytes / elementBytes(input),
                               op.getType().getDimSize(op.getDim()),
                               elementBytes(input),
                               infinityBits(elementsOf(input)),
                               op.getDescending()};
    return {calls::Argsort::with(params), scratchBytes(target.device, params)};
  }

  template <typename Function, typename Op>
  Call resharding(Op op) {
    return {Function::with({target.numberOf(describeReshard(op))}), stepsOf(op).scratchBytes};
  }

  Call callFor(ReshardOp op) { return resharding<calls::Reshard>(op); }
  Call callFor(HaloOp op) { return resharding<calls::Halo>(op); }

  static Call callFor(TransferOpInterface op) {
    ResolvedTransfer transfer = *resolveTransfer(op);
    RankedTensorType input = op.getInput().getType();
    if (isa<SliceOp>(op))
      return {calls::Slice::with(slabOf(input, transfer.to->dim), tablesOf(transfer.to->sizes))};
    if (Operation *producer = op.getInput().getDefiningOp(); fusesIntoExchange(producer)) {
      auto take = dyn_cast<TakeOp>(producer);
      return {.function = take ? calls::Serve::with(rowsParams(take), tablesOf(transfer.to->sizes))
                               : calls::Deliver::with(rowsParams(cast<SpreadOp>(producer)),
                                                      tablesOf(transfer.from->sizes)),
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
    if (!radicesOf(ranks).empty())
      return {calls::ReduceInRounds::with({params, !to}, tablesOf(sizes)),
              roundsScratchBytes(params, boundsOf(sizes).data())};
    return {to ? calls::ReduceScatter::with(params, tablesOf(sizes))
               : calls::AllReduce::with(params, tablesOf(sizes)),
            params.scratchBytes()};
  }

  static Call move(TransferOpInterface op, const ResolvedTransfer &transfer, int64_t ranks) {
    auto output = cast<ShapedType>(op->getResult(0).getType());
    const std::optional<Cut> &from = transfer.from, &to = transfer.to;
    MoveParams params{CollectiveKind::AllGather,
                      MoveParams::Target::Everywhere,
                      {},
                      from ? slabOf(output, from->dim) : flatSlabOf(output),
                      elementsOf(output)};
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
    const bool ignoresInput =
        transfer.sourceRoot && transfer.sourceRoot != resolveAxis(op, op.getAxis())->coordinate;
    if (ignoresInput)
      params.input = {};
    return {.function = calls::Move::with(params, tablesOf(sizes)),
            .scratchBytes = params.scratchBytes(),
            .ignoresInput = ignoresInput};
  }

  CallTarget &target;
};

} // namespace

std::optional<Call> selectKernelCall(Operation *op, CallTarget &target) {
  return CallSelector(target).select(op);
}

// The op writes rows [owner, request, ...] only for an all-to-all to carry them between
// owners and askers. One call then does both, and the rank's own rows skip the exchange.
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

} // namespace shardroute
