// Over a table that is cut by rows, either the owners do the pooling, and a row travels for each
// bag, or the askers do it, and a strategy brings them a row for each entry.

#include "Routing/Bags.h"

#include "Partition/Rules/Linearity.h"
#include "shardroute/Dialect/Routes.h"

#include <llvm/ADT/TypeSwitch.h>
#include <llvm/Support/FormatVariadic.h>

using namespace mlir;

namespace shardroute {
namespace {

/// Who meets a table's rows with the bags.
enum class Way : uint8_t { Local, Owners, InPlace, RowsTravel };

/// The operands that say which rows are in which bag.
struct Bags {
  Value index, lengths, offsets, weights;
  IntegerAttr ignore;
};

class BagLowering {
public:
  BagLowering(PoolingOpInterface op, const Setting &setting, const Wishes &wishes,
              const Invariance *invariance)
      : op(op), builder(op.getLoc(), op), access(op, setting) {
    llvm::TypeSwitch<Operation *>(op).Case<RoutedBagOp, RoutedBagAddOp, RoutedProbeOp>(
        [&](auto routed) { bagCounts = routed.getBagsAttr(); });
    if (invariance) {
      auto isInvariant = [&](Value value) { return !value || invariance->values.contains(value); };
      access.invariantIndex = isInvariant(op.getIndex()) && isInvariant(op.getLengths()) &&
                              isInvariant(op.getOffsets());
      access.invariantSource = isInvariant(access.updates ? access.updates : access.table);
    }
    choose(wishes);
  }

  bool leavesIndexOp() const { return way == Way::RowsTravel; }

  void explain() {
    emitRemark(op.getLoc()) << (access.updates   ? "bag add "
                                : op.getProbes() ? "bag probe "
                                                 : "bag ")
                            << reason;
  }

  void lower() {
    // Lowering an earlier op may have replaced these.
    access.table = op.getTable();
    access.updates = op.getUpdates();
    given = {op.getIndex(), op.getLengths(), op.getOffsets(), op.getWeights(), op.getIgnoreAttr()};
    CheckBagsOp::create(builder, given.index, given.lengths, given.offsets, total(access.rows),
                        given.ignore);
    replaceWithValue(op, access.updates   ? emitWrite()
                         : op.getProbes() ? emitProbe()
                                          : emitLookup());
  }

private:
  bool isMax() { return op.getPooling() == PoolingKind::Max; }
  bool isMean() { return op.getPooling() == PoolingKind::Mean; }
  bool widen() { return access.widenF32() && !isMax(); }
  /// Rows of f16 or bf16 that are scaled must not be rounded before they are summed.
  bool addsInWideTable() {
    return access.updates && (isMean() || op.getWeights()) && isNarrowFloat(access.table.getType());
  }
  bool ranksBringOwnBags() const { return !access.requests.empty(); }

  Cost costAtOwners() {
    const Load load(access);
    const auto bags = static_cast<double>(std::ranges::max(bagCounts.asArrayRef()));
    const double bagBytes =
        load.rowBytes * (access.widens() && !access.updates && !isMax() ? 2 : 1);
    const double entryBytes =
        load.slotBytes +
        (op.getWeights() ? static_cast<double>(elementBytes(access.table.getType())) : 0);
    const double entries = load.ranks * load.positions, allBagBytes = load.ranks * bags * bagBytes;
    Cost cost{.collectives = op.getWeights() ? 3.0 : 2.0,
              .bytesReceived = load.peers * (load.positions * entryBytes + bags * bagBytes),
              .bytesCopied = load.positions * load.rowBytes + 2 * allBagBytes,
              .steps = 3 * Cost::scanSteps * entries,
              .workspace = entries * entryBytes + 2 * allBagBytes,
              .launches = access.updates ? 8.0 : 4.0};
    if (access.updates)
      cost = cost + Cost{.steps = 2 * load.positions, .workspace = 6 * entries * load.slotBytes};
    return flat(access, cost);
  }

  void choose(const Wishes &wishes) {
    if (!access.axis) {
      reason = "needs no exchange: each rank uses its own rows";
      return;
    }
    if (!ranksBringOwnBags()) {
      way = Way::Owners;
      reason = "is done by the rows' owners, because they all hold the index";
      return;
    }
    const Choice choice(access, wishes);
    const bool inPlace = !access.updates && !op.getProbes() && !choice.obstacle() &&
                         &choice.strategy() == &directStrategy && readsInPlace(access);
    const Load load(access);
    const double listBytes = inPlace ? 0 : load.positions * load.rowBytes;
    const Cost owners = costAtOwners();
    Cost askers = choice.cost() + Cost{.bytesCopied = listBytes, .workspace = listBytes};
    if (addsInWideTable()) {
      const double wideBytes =
          2 * load.rowBytes * static_cast<double>(std::ranges::max(access.rows));
      askers = askers + askers + Cost{.bytesCopied = 2 * wideBytes, .workspace = wideBytes};
    }
    way = !wishes.forced && !wishes.fallback && isBetter(owners, askers, wishes.workspaceLimit)
              ? Way::Owners
          : inPlace ? Way::InPlace
                    : Way::RowsTravel;
    reason = llvm::formatv("{0}: {1} if owners do it, and {2} by the strategy {3}{4}",
                           way == Way::Owners    ? "is done by the rows' owners"
                           : way == Way::InPlace ? "reads the owners' rows in place"
                                                 : "moves a row for each entry",
                           describe(owners), describe(askers), choice.strategy().name,
                           wishes.forced ? ", which was asked for" : "");
  }

  static double trafficOf(const Cost &cost) { return cost.bytesReceived + cost.bytesRead; }

  std::string describe(const Cost &cost) const {
    return llvm::formatv("{0:F0} bytes reach a rank in about {1:F1} us", trafficOf(cost),
                         access.setting.backend->microseconds(cost));
  }

  bool isBetter(const Cost &owners, const Cost &askers, int64_t workspaceLimit) const {
    const double askersWorkspace = askers.workspace + askers.plannedWorkspace;
    if (workspaceLimit >= 0 &&
        std::max(owners.workspace, askersWorkspace) > static_cast<double>(workspaceLimit))
      return owners.workspace < askersWorkspace;
    const CostModel &backend = *access.setting.backend;
    return trafficOf(owners) < trafficOf(askers) ||
           backend.microseconds(owners) < backend.microseconds(askers);
  }

  /// Equal for an op and its adjoint, so that they share it, and a route after it.
  BagEntriesOp entries() { return listEntries<BagEntriesOp>(total(access.rows)); }

  template <typename Op>
  Op listEntries(int64_t largest) {
    Type counts = RankedTensorType::get({}, builder.getI64Type());
    return withInferredTypes(Op::create(builder, access.slotsFor(largest), counts, given.index,
                                        given.lengths, given.offsets, total(access.rows),
                                        given.ignore));
  }

  /// The same bags without their lengths, for an index of two dimensions.
  Bags padded() {
    return {
        entries().getPositions(), {}, given.offsets, given.weights, builder.getI64IntegerAttr(-1)};
  }

  /// The rows of the index that each rank brings.
  DenseI64ArrayAttr indexRows() {
    return builder.getDenseI64ArrayAttr(llvm::map_to_vector(
        bagCounts.asArrayRef(), [&](int64_t bags) { return bags / op.getBagsPerRow(); }));
  }

  Value fromAllRanks(Value own, DenseI64ArrayAttr sizes) {
    return own && ranksBringOwnBags()
               ? build<AllGatherOp>(builder, own, access.axis, 0, sizes, nullptr)
               : own;
  }

  /// The bags that this rank serves with its own rows.
  Bags servedBags() {
    if (!ranksBringOwnBags())
      return given;
    Bags all = padded();
    for (Value *operand : {&all.index, &all.offsets, &all.weights})
      *operand = fromAllRanks(*operand, indexRows());
    return all;
  }

  Value pool(PoolingKind pooling, Value table, const Bags &bags, bool subtotals) {
    const bool gathered = way == Way::RowsTravel;
    return withInferredTypes(PoolOp::create(
        builder, table.getType(), pooling, table, bags.index, bags.lengths, bags.offsets,
        bags.weights, bags.ignore, gathered ? nullptr : access.axis,
        gathered ? Shape{total(access.rows)} : access.rows, widen(), subtotals, gathered));
  }

  Value emitLookup() {
    if (way == Way::Local)
      return pool(op.getPooling(), access.table, given, /*subtotals=*/false);
    if (way == Way::Owners)
      return emitPoolingAtOwners();
    if (way == Way::InPlace)
      return withInferredTypes(
          PeerPoolOp::create(builder, access.table.getType(), op.getPooling(), access.table,
                             given.index, given.lengths, given.offsets, given.weights, given.ignore,
                             access.axis, access.rows, widen(), isStaged(access), nullptr));
    const Bags bags = padded();
    return pool(op.getPooling(), fetchRows(bags), bags, /*subtotals=*/false);
  }

  Value fetchRows(const Bags &bags) {
    return withHints(build<RoutedGatherOp>(builder, access.table, bags.index, access.axis, 0,
                                           access.rows,
                                           builder.getDenseI64ArrayAttr(access.requests),
                                           /*wrap=*/false, bags.ignore));
  }

  Value emitProbe() {
    const bool gathered = way == Way::RowsTravel;
    const Bags bags = gathered ? padded() : servedBags();
    Value probes = gathered ? Value(op.getProbes()) : fromAllRanks(op.getProbes(), bagCounts);
    Value found = withInferredTypes(ProbeOwnOp::create(
        builder, probes.getType(), op.getPooling(),
        gathered ? fetchRows(bags) : Value(access.table), bags.index, probes, bags.lengths,
        bags.offsets, bags.ignore, gathered ? nullptr : access.axis,
        gathered ? Shape{total(access.rows)} : access.rows, gathered));
    if (way != Way::Owners)
      return found;
    const ReductionKind reduction = isMax() ? ReductionKind::Min : ReductionKind::Sum;
    if (!bagCounts)
      return build<AllReduceOp>(builder, found, access.axis, reduction, nullptr);
    return build<ReduceScatterOp>(builder, found, access.axis, reduction, 0,
                                  isMax() ? bagCounts : indexRows(), nullptr);
  }

  Value emitPoolingAtOwners() {
    const ReductionKind reduction = isMax() ? ReductionKind::Max : ReductionKind::Sum;
    Value terms = pool(isMax() ? PoolingKind::Max : PoolingKind::Sum, access.table, servedBags(),
                       /*subtotals=*/!isMax());
    Value sums = bagCounts ? build<ReduceScatterOp>(builder, terms, access.axis, reduction, 0,
                                                    bagCounts, nullptr)
                           : build<AllReduceOp>(builder, terms, access.axis, reduction, nullptr);
    if (isMax())
      return sums;
    const SmallVector<OpFoldResult> sizes = tensor::getMixedSizes(builder, op.getLoc(), sums);
    if (!isMean())
      return scale(sizes, {sums, {0, 1}}, {});
    Value counts = entries().getCounts();
    if (bagCounts && !ranksBringOwnBags())
      counts = build<SliceOp>(builder, counts, access.axis, 0, bagCounts);
    return scale(sizes, {sums, {0, 1}}, {counts, {0}});
  }

  Value emitWrite() {
    if (way != Way::RowsTravel) {
      const Bags bags = servedBags();
      Value addends = fromAllRanks(access.updates, bagCounts);
      return UnpoolOp::create(builder, access.table.getType(), op.getPooling(), access.table,
                              bags.index, addends, bags.lengths, bags.offsets, bags.weights,
                              bags.ignore, access.axis, access.rows, widen());
    }
    const Bags bags = padded();
    Value addends = addendsOfEntries(bags);
    Value table = access.table;
    if (addsInWideTable())
      table =
          arith::ExtFOp::create(builder, access.table.getType().clone(builder.getF32Type()), table);
    Value sums = withHints(build<RoutedAddOp>(
        builder, cast<TypedValue<RankedTensorType>>(table), bags.index, addends, access.axis, 0,
        access.rows, builder.getDenseI64ArrayAttr(access.requests), /*wrap=*/false, bags.ignore));
    return addsInWideTable() ? narrowedIntoTable(sums) : sums;
  }

  Value addendsOfEntries(const Bags &bags) {
    SmallVector<OpFoldResult> sizes = tensor::getMixedSizes(builder, op.getLoc(), bags.index);
    sizes.push_back(tensor::getMixedSize(builder, op.getLoc(), access.updates, 1));
    const Operand factors =
        isMean() ? Operand{entries().getCounts(), {0}} : Operand{bags.weights, {0, 1}};
    if (!bags.offsets)
      return scale(sizes, {access.updates, {0, 2}}, factors);
    Value rows = access.updates;
    if (isMean())
      rows = scale(tensor::getMixedSizes(builder, op.getLoc(), rows), {rows, {0, 1}}, factors);
    Value homes = listEntries<BagNumbersOp>(total(bagCounts)).getPositions();
    rows = build<GetItemOp>(builder, rows, homes, ValueRange(), 0, bags.ignore);
    return bags.weights ? scale(sizes, {rows, {0, 1, 2}}, factors) : rows;
  }

  Value narrowedIntoTable(Value sums) {
    auto body = [](OpBuilder &nested, Location loc, ValueRange scalars) {
      Value narrow = arith::TruncFOp::create(nested, loc, scalars[1].getType(), scalars[0]);
      linalg::YieldOp::create(nested, loc, narrow);
    };
    return linalg::GenericOp::create(builder, access.table.getType(), sums, Value(access.table),
                                     SmallVector(2, builder.getMultiDimIdentityMap(2)),
                                     SmallVector(2, utils::IteratorType::parallel), body)
        .getResult(0);
  }

  Value withHints(Value routed) {
    for (StringRef name : {attr::rowElements, attr::hashed})
      if (Attribute hint = op->getAttr(name))
        routed.getDefiningOp()->setAttr(name, hint);
    return routed;
  }

  /// A tensor, and the dimensions of a result that its own run along.
  struct Operand {
    Value tensor;
    SmallVector<unsigned, 3> dims;
  };

  /// `rows` in the type that they are added to: times float `factors`, or divided by integer ones,
  /// if it has any.
  Value scale(ArrayRef<OpFoldResult> sizes, const Operand &rows, const Operand &factors) {
    Type element = access.table.getType().getElementType();
    Type wide = summingType(element, widen());
    if (addsInWideTable())
      element = wide;
    SmallVector<Value> inputs;
    SmallVector<AffineMap> maps;
    for (const Operand &operand : {rows, factors}) {
      if (!operand.tensor)
        continue;
      inputs.push_back(operand.tensor);
      maps.push_back(
          AffineMap::getMultiDimMapWithTargets(sizes.size(), operand.dims, builder.getContext()));
    }
    maps.push_back(builder.getMultiDimIdentityMap(sizes.size()));
    auto body = [&](OpBuilder &nested, Location loc, ValueRange scalars) {
      ImplicitLocOpBuilder inside(loc, nested);
      auto widened = [&](Value scalar) -> Value {
        return scalar.getType() == wide ? scalar : arith::ExtFOp::create(inside, wide, scalar);
      };
      Value value = scalars[0];
      if (factors.tensor && isMean()) {
        Value count =
            arith::MaxSIOp::create(inside, scalars[1], arith::ConstantIntOp::create(inside, 1, 64));
        value = arith::DivFOp::create(inside, widened(value),
                                      arith::SIToFPOp::create(inside, wide, count));
      } else if (factors.tensor) {
        value = arith::MulFOp::create(inside, widened(value), widened(scalars[1]));
      }
      if (value.getType() != element)
        value = arith::TruncFOp::create(inside, element, value);
      linalg::YieldOp::create(inside, value);
    };
    Value empty = tensor::EmptyOp::create(builder, sizes, element);
    const SmallVector<utils::IteratorType> loops(sizes.size(), utils::IteratorType::parallel);
    return linalg::GenericOp::create(builder, empty.getType(), inputs, empty, maps, loops, body)
        .getResult(0);
  }

  PoolingOpInterface op;
  ImplicitLocOpBuilder builder;
  Access access;
  /// The bags that each rank gets. Null if all get all.
  DenseI64ArrayAttr bagCounts;
  Way way = Way::Local;
  std::string reason;
  Bags given;
};

} // namespace

bool lowerBagOps(func::FuncOp function, const Setting &setting, const Wishes &wishes,
                 bool explain) {
  SmallVector<PoolingOpInterface> ops;
  function.walk([&](PoolingOpInterface op) {
    if (op->hasTrait<trait::Routed>() || (isa<EmbeddingBagOp, EmbeddingBagAddOp, BagProbeOp>(op) &&
                                          !op.getTable().getType().isDynamicDim(0)))
      ops.push_back(op);
  });
  if (ops.empty())
    return false;
  // All choices come first, while this still knows the operands. Once the preparer has been made,
  // nothing more is hoisted.
  const Invariance invariance(function);
  std::vector<BagLowering> lowerings;
  for (PoolingOpInterface op : ops)
    lowerings.emplace_back(op, setting, wishes,
                           function->hasAttr(attr::prepare) ? nullptr : &invariance);
  for (BagLowering &lowering : lowerings) {
    if (explain)
      lowering.explain();
    lowering.lower();
  }
  return llvm::any_of(lowerings, std::mem_fn(&BagLowering::leavesIndexOp));
}

} // namespace shardroute
