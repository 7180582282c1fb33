// A running count of the offsets tells each entry its bag. A lookup is then a gather from the table
// and an add into the bags, so its cost follows a rank's own entries.

#include "Partition/FlatBags.h"

#include "Partition/Propagation.h"
#include "Partition/Rules/Linearity.h"
#include "Support/Number.h"

#include <mlir/IR/TypeUtilities.h>

using namespace mlir;

namespace shardroute {
namespace {

class EntryRows {
public:
  EntryRows(PoolingOpInterface op, ShardingAttr cut)
      : op(op), builder(op.getLoc(), op), entries(op.getIndex().getType().getDimSize(0)),
        bags(op.getBagCount()), width(op.getTable().getType().getDimSize(1)),
        element(op.getTable().getType().getElementType()),
        wide(summingType(element, /*widenF32=*/true)), i64(builder.getI64Type()),
        none(builder.getI64IntegerAttr(-1)) {
    CheckOffsetsOp::create(builder, op.getOffsets(), entries);
    findHomes(cut);
    ids = map({entries}, i64, {homes, op.getIndex()},
              [&](ImplicitLocOpBuilder &inside, ValueRange at) {
                const Number id = Number::of(inside, at[1]);
                const IntegerAttr ignore = op.getIgnoreAttr();
                return ifInBag(inside, at[0], id.value(),
                               id.constant(ignore ? ignore.getInt() : 0).value());
              });
  }

  Value build() {
    if (op.getUpdates())
      return add();
    Value rows =
        shardroute::build<IndexSelectOp>(builder, op.getTable(), ids, 0, op.getIgnoreAttr());
    if (op.getProbes())
      return dots(rows);
    return op.getPooling() == PoolingKind::Max ? largest(rows) : sums(rows);
  }

private:
  void findHomes(ShardingAttr cut) {
    Value starts =
        map({bags + 1}, i64, op.getOffsets(), [&](ImplicitLocOpBuilder &inside, ValueRange at) {
          const Number offset = Number::of(inside, at[0]), end = offset.constant(entries);
          return offset.ifBelow(end, offset, offset.constant(-1)).value();
        });
    Value marks =
        RedistributeOp::create(builder, filled({entries}, builder.getI64IntegerAttr(0)), cut);
    marks =
        combine(CombinerKind::Sum, marks, starts, filled({bags + 1}, builder.getI64IntegerAttr(1)));
    Value passed = shardroute::build<CumsumOp>(builder, marks, 0, /*reverse=*/false);
    homes = map(
        {entries}, i64, {passed, op.getIndex()}, [&](ImplicitLocOpBuilder &inside, ValueRange at) {
          const Number count(inside, at[0]), one = count.constant(1), missing = count.constant(-1);
          Number home = (count - one).ifBelow(count.constant(bags), count - one, missing);
          if (const IntegerAttr ignore = op.getIgnoreAttr())
            home = (Number::of(inside, at[1]) ^ count.constant(ignore.getInt()))
                       .ifBelow(one, missing, home);
          return home.value();
        });
  }

  Value counts() {
    return combine(CombinerKind::Sum, filled({bags}, builder.getI64IntegerAttr(0)), homes,
                   filled({entries}, builder.getI64IntegerAttr(1)));
  }

  Value sums(Value rows) {
    const bool isMean = op.getPooling() == PoolingKind::Mean;
    if (!isMean && !op.getWeights())
      return combine(CombinerKind::Sum, filled({bags, width}, builder.getZeroAttr(element)), homes,
                     rows);
    Value terms = isMean ? converted(builder, rows, wide) : weighted(rows, wide);
    Value totals =
        combine(CombinerKind::Sum, filled({bags, width}, builder.getZeroAttr(wide)), homes, terms);
    return isMean ? shares(totals) : converted(builder, totals, element);
  }

  Value largest(Value rows) {
    Value lowest = filled({bags, width},
                          builder.getFloatAttr(element, -std::numeric_limits<double>::infinity()));
    return map({bags, width}, element, {combine(CombinerKind::Max, lowest, homes, rows), counts()},
               [&](ImplicitLocOpBuilder &inside, ValueRange at) {
                 const Number count(inside, at[1]);
                 return ifInBag(inside, (count - count.constant(1)).value(), at[0],
                                real(inside, element, 0));
               });
  }

  /// An entry in no bag adds -0.0, which changes nothing.
  Value add() {
    Value rows =
        spread(op.getPooling() == PoolingKind::Mean ? shares(op.getUpdates()) : op.getUpdates());
    rows = map({entries, width}, element, {op.getWeights() ? weighted(rows, element) : rows, homes},
               [&](ImplicitLocOpBuilder &inside, ValueRange at) {
                 return ifInBag(inside, at[1], at[0], real(inside, element, -0.0));
               });
    return IndexAddOp::create(builder, op.getTable().getType(), op.getTable(), ids, rows, 0,
                              /*wrap=*/false, op.getIgnoreAttr());
  }

  Value dots(Value rows) {
    const AffineMap all = builder.getMultiDimIdentityMap(2), byEntry = all.getMajorSubMap(1);
    return buildGeneric(builder, {rows, spread(op.getProbes()), homes},
                        filled({entries}, builder.getZeroAttr(wide)), {all, all, byEntry, byEntry},
                        [&](ImplicitLocOpBuilder &inside, ValueRange at) -> Value {
                          Value term = arith::MulFOp::create(inside, converted(inside, at[0], wide),
                                                             converted(inside, at[1], wide));
                          return arith::AddFOp::create(
                              inside, at[3], ifInBag(inside, at[2], term, real(inside, wide, 0)));
                        });
  }

  Value spread(Value ofBags) {
    return shardroute::build<IndexSelectOp>(builder, ofBags, homes, 0, none);
  }

  Value weighted(Value rows, Type type) {
    return map({entries, width}, type, {rows, op.getWeights()},
               [&](ImplicitLocOpBuilder &inside, ValueRange at) -> Value {
                 return arith::MulFOp::create(inside, converted(inside, at[0], type),
                                              converted(inside, at[1], type));
               });
  }

  Value shares(Value ofBags) {
    return map({bags, width}, element, {ofBags, counts()},
               [&](ImplicitLocOpBuilder &inside, ValueRange at) {
                 const Number count(inside, at[1]);
                 Value divisor = arith::SIToFPOp::create(inside, wide,
                                                         count.atLeast(count.constant(1)).value());
                 return converted(
                     inside, arith::DivFOp::create(inside, converted(inside, at[0], wide), divisor),
                     element);
               });
  }

  Value combine(CombinerKind combiner, Value table, Value positions, Value updates) {
    return IndexPutOp::create(builder, table.getType(), combiner, table, positions, ValueRange(),
                              updates, 0,
                              /*wrap=*/false, none);
  }

  /// An input of one dimension runs along the first.
  Value map(const Shape &shape, Type type, ValueRange inputs, ElementRule rule) {
    const AffineMap all = builder.getMultiDimIdentityMap(shape.size());
    SmallVector<AffineMap> maps;
    for (Value input : inputs)
      maps.push_back(all.getMajorSubMap(cast<ShapedType>(input.getType()).getRank()));
    maps.push_back(all);
    return buildGeneric(builder, inputs, tensor::EmptyOp::create(builder, shape, type), maps, rule);
  }

  Value filled(const Shape &shape, TypedAttr scalar) {
    Value empty = tensor::EmptyOp::create(builder, shape, scalar.getType());
    return linalg::FillOp::create(builder, arith::ConstantOp::create(builder, scalar).getResult(),
                                  empty)
        .getResult(0);
  }

  static Value ifInBag(ImplicitLocOpBuilder &inside, Value home, Value yes, Value no) {
    Value counts = arith::CmpIOp::create(inside, arith::CmpIPredicate::sge, home,
                                         arith::ConstantIntOp::create(inside, 0, 64));
    return arith::SelectOp::create(inside, counts, yes, no);
  }

  static Value real(ImplicitLocOpBuilder &inside, Type type, double number) {
    return arith::ConstantOp::create(inside, inside.getFloatAttr(type, number));
  }

  static Value converted(ImplicitLocOpBuilder &at, Value value, Type wanted) {
    Type type = withElements(value.getType(), wanted);
    if (type == value.getType())
      return value;
    return elementBytes(type) > elementBytes(value.getType())
               ? Value(arith::ExtFOp::create(at, type, value))
               : arith::TruncFOp::create(at, type, value);
  }

  PoolingOpInterface op;
  ImplicitLocOpBuilder builder;
  int64_t entries, bags, width;
  Type element, wide, i64;
  IntegerAttr none;
  /// For each entry: its bag, or -1; and its position, or one that is harmless to read.
  Value homes, ids;
};

bool canStayCut(PoolingOpInterface op) {
  const RankedTensorType table = op.getTable().getType();
  // Scaled halves must not be rounded before they are summed.
  const bool scalesHalves = op.getUpdates() && isNarrowFloat(table) &&
                            (op.getWeights() || op.getPooling() == PoolingKind::Mean);
  const bool findsWinners = op.getProbes() && op.getPooling() == PoolingKind::Max;
  return isa<EmbeddingBagOp, EmbeddingBagAddOp, BagProbeOp>(*op) && op.isFlat() && !scalesHalves &&
         !findsWinners && table.getNumElements() > 0 && op.getBagCount() > 0;
}

/// Whether two rows for each own entry are less than the whole index, with a subtotal for each bag.
bool isCheaperCut(PoolingOpInterface op, Grid &grid, ShardingAttr ofIndex, ShardingAttr ofTable) {
  constexpr double bookkeepingBytes = 32;
  const RankedTensorType index = op.getIndex().getType(), table = op.getTable().getType();
  if (ofIndex.getValue().axesCutting(0).empty() || !ofIndex.getValue().pendingAxes().empty())
    return false;
  const auto rowBytes = static_cast<double>(table.getDimSize(1) * elementBytes(table));
  const double own = grid.mostBytes(index, ofIndex) / static_cast<double>(elementBytes(index));
  const bool hasOwners = ofTable && !ofTable.getValue().axesCutting(0).empty();
  const double subtotals = hasOwners ? 2 * rowBytes * static_cast<double>(op.getBagCount()) : 0;
  return 2 * own * (rowBytes + bookkeepingBytes) < static_cast<double>(byteSize(index)) + subtotals;
}

} // namespace

void keepFlatIndicesCut(func::FuncOp function, MeshOp mesh) {
  SmallVector<std::pair<PoolingOpInterface, ShardingAttr>> ops;
  function.walk([&](PoolingOpInterface op) {
    if (canStayCut(op))
      ops.emplace_back(op, nullptr);
  });
  if (ops.empty())
    return;
  Grid grid(mesh);
  MoveCosts costs(grid);
  const Propagation propagation(grid, costs, function);
  for (auto &[op, cut] : ops) {
    const ShardingAttr ofIndex = propagation.graph().tensorOf(op.getIndex()).made;
    // The zeros from which a gradient starts have no placement of their own.
    const ShardingAttr ofTable =
        isUniform(op.getTable()) ? ofIndex : propagation.graph().tensorOf(op.getTable()).made;
    if (ofIndex && isCheaperCut(op, grid, ofIndex, ofTable))
      cut = ofIndex;
  }
  for (auto [op, cut] : ops) {
    if (!cut)
      continue;
    Value result = EntryRows(op, cut).build();
    // Unless a user wants them elsewhere, the bags of a flat index are replicated.
    if (ImplicitLocOpBuilder builder(op.getLoc(), op); !op.getUpdates() && !op.getProbes())
      result = RedistributeOp::create(builder, result, grid.replicated());
    replaceWithValue(op, result);
  }
}

} // namespace shardroute
