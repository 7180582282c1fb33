// `padded`: every owner sees every request, and has room for a row for each.
//
// Think of two tensors indexed [owner, request], one of slots and one of rows. Askers hold them cut
// by request, and owners hold them cut by owner. Each exchange turns one cut into the other, so all
// sizes follow from shapes.

#include "Routing/Strategies/Strategy.h"

using namespace mlir;

namespace shardroute {
namespace {

class Padded {
public:
  Padded(ImplicitLocOpBuilder &builder, const Access &access)
      : builder(builder), access(access),
        byOwner(builder.getDenseI64ArrayAttr(Shape(access.ranks(), 1))),
        byRequest(builder.getDenseI64ArrayAttr(access.requests)) {
    Type slots = access.slotsType(), i32 = RankedTensorType::get({}, builder.getI32Type());
    route = withInferredTypes(
        RouteOp::create(builder, slots, i32, slots, access.index, access.rows, access.ignore));
    emitCheck(builder, access, route.getFaults());
  }

  Value gather() {
    // With a replicated index, each owner has all requests already, and all want every answer.
    bool replicated = access.requests.empty();
    Value slots = replicated ? build<SliceOp>(builder, route.getRequests(), access.axis, 0, byOwner)
                             : toOwners(route.getRequests(), 0);
    Value rows = build<TakeOp>(builder, access.table, slots, access.dim, access.wrap,
                               /*zero_filler=*/false);
    Value answers =
        replicated ? build<AllGatherOp>(builder, rows, access.axis, access.dim, byOwner, nullptr)
                   : toAskers(rows, access.dim);
    return build<PickOp>(builder, answers, route.getOwners(), access.dim, access.wrap);
  }

  Value add() {
    Value slots = toOwners(route.getRequests(), 0);
    Value rows =
        build<SpreadOp>(builder, access.updates, route.getOwners(), access.dim, access.ranks());
    return emitSum(builder, access, slots, toOwners(rows, access.dim));
  }

private:
  /// `dim` counts owners, and the next dimension counts requests.
  TypedValue<RankedTensorType> toOwners(Value tensor, int64_t dim) {
    return build<AllToAllOp>(builder, tensor, access.axis, dim + 1, byRequest, dim, byOwner,
                             nullptr);
  }
  TypedValue<RankedTensorType> toAskers(Value tensor, int64_t dim) {
    return build<AllToAllOp>(builder, tensor, access.axis, dim, byOwner, dim + 1, byRequest,
                             nullptr);
  }

  ImplicitLocOpBuilder &builder;
  const Access &access;
  DenseI64ArrayAttr byOwner, byRequest;
  RouteOp route;
};

const char *obstacle(const Access & /*access*/) { return nullptr; }

Cost routeCost(const Access &access) {
  const Load load(access);
  const bool sends = !access.requests.empty();
  const double slots = load.ranks * load.positions;
  return flat(access, {.collectives = sends ? 1.0 : 0.0,
                       .bytesReceived = sends ? load.peers * load.positions * load.slotBytes : 0,
                       .steps = Cost::scanSteps * slots,
                       .workspace = (2 * slots + load.positions) * load.slotBytes,
                       .launches = 4});
}

Cost opCost(const Access &access) {
  const Load load(access);
  const double slots = load.ranks * load.positions;
  Cost cost{.collectives = 1,
            .bytesReceived = load.peers * load.positions * load.rowBytes,
            .bytesCopied = 2 * load.positions * load.rowBytes,
            .steps = Cost::scanSteps * slots,
            .workspace = (access.dim > 0 ? 3 : 2) * slots * load.rowBytes,
            .launches = access.updates ? 7.0 : 2.0};
  if (access.updates) {
    // Only the CPU drops filler before it sorts.
    const double sorted = access.setting.backend->packs() ? load.positions : slots;
    cost.steps += access.invariantIndex ? 0 : 2 * sorted;
    cost.workspace += 4 * slots * load.slotBytes;
  }
  return flat(access, cost);
}

Value emitRead(ImplicitLocOpBuilder &builder, const Access &access) {
  return Padded(builder, access).gather();
}

Value emitWrite(ImplicitLocOpBuilder &builder, const Access &access) {
  return Padded(builder, access).add();
}

} // namespace

constinit const Strategy paddedStrategy = {"padded", obstacle, routeCost,
                                           opCost,   emitRead, emitWrite};

} // namespace shardroute
