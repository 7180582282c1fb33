#include "Reference/UnshardBags.h"

#include <mlir/IR/TypeUtilities.h>

using namespace mlir;

namespace shardroute {
namespace {

using Predicate = arith::CmpIPredicate;

class BagLoops {
public:
  BagLoops(BagsOpInterface op, int64_t extent)
      : op(op), builder(op.getLoc(), op), index(op.getIndex().getType()), extent(extent),
        bags(op.getBagCount()) {}

  Value counts() {
    Value one = arith::ConstantIntOp::create(builder, 1, 64);
    return forEachEntry(filled({bags}, builder.getI64IntegerAttr(0)), [&](Value state,
                                                                          Entry entry) {
      return write(arith::AddIOp::create(builder, read(state, entry.bag), one), state, entry.bag);
    });
  }

  Value positions(Type element, bool givesBags) {
    Value none = filled(index.getShape(), builder.getIntegerAttr(element, -1));
    return forEachEntry(none, [&](Value state, Entry entry) {
      return write(arith::IndexCastOp::create(builder, element, givesBags ? entry.bag : entry.row),
                   state, entry.place);
    });
  }

  Value pool(PoolingOpInterface pooling, FloatType wide) {
    const RankedTensorType table = pooling.getTable().getType();
    const int64_t width = table.getDimSize(1);
    const bool isMax = pooling.getPooling() == PoolingKind::Max;
    const double identity = isMax ? -std::numeric_limits<double>::infinity() : 0;
    Value totals = filled({bags, width}, builder.getFloatAttr(wide, identity));
    totals = forEachEntry(totals, [&](Value rows, Entry entry) {
      return repeat(width, rows, [&](Value column, Value state) {
        Value term = weighted(pooling, read(pooling.getTable(), {entry.row, column}), entry, wide);
        Value total = read(state, {entry.bag, column});
        total = isMax ? Value(arith::MaximumFOp::create(builder, total, term))
                      : arith::AddFOp::create(builder, total, term);
        return write(total, state, {entry.bag, column});
      });
    });
    Value sizes = counts(), zero = arith::ConstantIntOp::create(builder, 0, 64);
    totals = repeat(bags, totals, [&](Value bag, Value rows) {
      Value size = read(sizes, bag);
      return repeat(width, rows, [&](Value column, Value state) {
        Value total = arith::SelectOp::create(
            builder, arith::CmpIOp::create(builder, Predicate::eq, size, zero),
            arith::ConstantOp::create(builder, builder.getZeroAttr(wide)),
            shareOf(pooling, read(state, {bag, column}), size));
        return write(total, state, {bag, column});
      });
    });
    return convert<arith::TruncFOp>(totals, table.getElementType());
  }

  Value add(PoolingOpInterface pooling, FloatType wide) {
    const RankedTensorType table = pooling.getTable().getType();
    Value sizes = counts(), sums = convert<arith::ExtFOp>(pooling.getTable(), wide);
    sums = forEachEntry(sums, [&](Value rows, Entry entry) {
      return repeat(table.getDimSize(1), rows, [&](Value column, Value state) {
        Value term =
            weighted(pooling, read(pooling.getUpdates(), {entry.bag, column}), entry, wide);
        Value sum = arith::AddFOp::create(builder, read(state, {entry.row, column}),
                                          shareOf(pooling, term, read(sizes, entry.bag)));
        return write(sum, state, {entry.row, column});
      });
    });
    return convert<arith::TruncFOp>(sums, table.getElementType());
  }

  Value dots(PoolingOpInterface pooling, FloatType wide) {
    return forEachEntry(
        filled(index.getShape(), builder.getZeroAttr(wide)), [&](Value sums, Entry entry) {
          return repeat(
              pooling.getTable().getType().getDimSize(1), sums, [&](Value column, Value state) {
                Value term = arith::MulFOp::create(
                    builder,
                    convert<arith::ExtFOp>(read(pooling.getTable(), {entry.row, column}), wide),
                    convert<arith::ExtFOp>(read(pooling.getProbes(), {entry.bag, column}), wide));
                return write(arith::AddFOp::create(builder, read(state, entry.place), term), state,
                             entry.place);
              });
        });
  }

  Value winners(PoolingOpInterface pooling) {
    const ArrayRef<int64_t> shape = pooling.getProbes().getType().getShape();
    Value none = filled(shape, builder.getI64IntegerAttr(index.getShape().back()));
    return forEachEntry(none, [&](Value places, Entry entry) {
      return repeat(shape[1], places, [&](Value column, Value state) {
        Value value = read(pooling.getTable(), {entry.row, column}),
              first = read(state, {entry.bag, column});
        Value wins = arith::OrIOp::create(
            builder, arith::CmpFOp::create(builder, arith::CmpFPredicate::UNO, value, value),
            arith::CmpFOp::create(builder, arith::CmpFPredicate::OEQ, value,
                                  read(pooling.getProbes(), {entry.bag, column})));
        Value earlier = arith::MinSIOp::create(
            builder, first,
            arith::IndexCastOp::create(builder, builder.getI64Type(), entry.place.back()));
        return write(arith::SelectOp::create(builder, wins, earlier, first), state,
                     {entry.bag, column});
      });
    });
  }

private:
  struct Entry {
    Value bag, row;
    /// Where it lies in the index.
    ValueRange place;
  };

  /// Each of these gives the next state from the current one.
  using Step = function_ref<Value(Value state, Entry)>;
  using Body = function_ref<Value(Value counter, Value state)>;

  Value forEachEntry(Value initial, Step step) {
    Value limit = constant(index.getShape().back());
    auto bound = [&](Value bounds, ValueRange at) -> Value {
      return arith::MinUIOp::create(
          builder, readIndex(bounds, at.take_back(cast<ShapedType>(bounds.getType()).getRank())),
          limit);
    };
    Value perRow = constant(std::max<int64_t>(op.getBagsPerRow(), 1));
    return repeat(bags, initial, [&](Value bag, Value before) {
      Value row = arith::DivUIOp::create(builder, bag, perRow),
            inRow = arith::RemUIOp::create(builder, bag, perRow);
      Value begin = op.getOffsets() ? bound(op.getOffsets(), {row, inRow}) : constant(0),
            end = limit;
      if (op.getOffsets())
        end = bound(op.getOffsets(), {row, arith::AddIOp::create(builder, inRow, constant(1))});
      else if (op.getLengths())
        end = bound(op.getLengths(), bag);
      return loop(begin, end, before, [&](Value entry, Value state) {
        const std::array place = {row, entry};
        return stepIfAsked(bag, ValueRange(place).take_back(index.getRank()), state, step);
      });
    });
  }

  Value stepIfAsked(Value bag, ValueRange place, Value state, Step step) {
    Value row = readIndex(op.getIndex(), place);
    Value asked = arith::CmpIOp::create(builder, Predicate::ult, row, constant(extent));
    if (IntegerAttr ignore = op.getIgnoreAttr())
      asked = arith::AndIOp::create(
          builder, asked,
          arith::CmpIOp::create(builder, Predicate::ne, row, constant(ignore.getInt())));
    // The callbacks' builder is `builder` itself, here and below.
    auto onAsked = [&](OpBuilder &, Location) {
      scf::YieldOp::create(builder, step(state, {bag, row, place}));
    };
    auto otherwise = [&](OpBuilder &, Location) { scf::YieldOp::create(builder, state); };
    return scf::IfOp::create(builder, asked, onAsked, otherwise).getResult(0);
  }

  Value loop(Value begin, Value end, Value initial, Body body) {
    auto yield = [&](OpBuilder &, Location, Value counter, ValueRange state) {
      scf::YieldOp::create(builder, body(counter, state.front()));
    };
    return scf::ForOp::create(builder, begin, end, constant(1), initial, yield).getResult(0);
  }

  Value repeat(int64_t count, Value initial, Body body) {
    return loop(constant(0), constant(count), initial, body);
  }

  Value weighted(PoolingOpInterface pooling, Value element, Entry entry, Type wide) {
    Value term = convert<arith::ExtFOp>(element, wide);
    if (!pooling.getWeights())
      return term;
    return arith::MulFOp::create(
        builder, term, convert<arith::ExtFOp>(read(pooling.getWeights(), entry.place), wide));
  }

  Value shareOf(PoolingOpInterface pooling, Value value, Value count) {
    if (pooling.getPooling() != PoolingKind::Mean)
      return value;
    return arith::DivFOp::create(builder, value,
                                 arith::SIToFPOp::create(builder, value.getType(), count));
  }

  template <typename Conversion>
  Value convert(Value value, Type element) {
    Type type = withElements(value.getType(), element);
    return type == value.getType() ? value : Conversion::create(builder, type, value);
  }

  Value filled(ArrayRef<int64_t> shape, TypedAttr scalar) {
    auto type = RankedTensorType::get(shape, scalar.getType());
    return arith::ConstantOp::create(builder, DenseElementsAttr::get(type, Attribute(scalar)));
  }

  Value read(Value tensor, ValueRange at) { return tensor::ExtractOp::create(builder, tensor, at); }
  Value readIndex(Value tensor, ValueRange at) {
    return arith::IndexCastOp::create(builder, builder.getIndexType(), read(tensor, at));
  }
  Value write(Value element, Value tensor, ValueRange at) {
    return tensor::InsertOp::create(builder, element, tensor, at);
  }
  Value constant(int64_t value) { return arith::ConstantIndexOp::create(builder, value); }

  BagsOpInterface op;
  ImplicitLocOpBuilder builder;
  RankedTensorType index;
  int64_t extent, bags;
};

} // namespace

SmallVector<Value> writeAsLoops(BagsOpInterface op, bool widenF32) {
  if (isa<BagEntriesOp, BagNumbersOp>(*op)) {
    BagLoops loops(op, op->getAttrOfType<IntegerAttr>("extent").getInt());
    return {loops.positions(getElementTypeOrSelf(op->getResult(0)), isa<BagNumbersOp>(*op)),
            loops.counts()};
  }
  auto pooling = cast<PoolingOpInterface>(*op);
  const RankedTensorType table = pooling.getTable().getType();
  const auto wide = cast<FloatType>(summingType(table.getElementType(), widenF32));
  BagLoops loops(op, table.getDimSize(0));
  if (pooling.getProbes())
    return {pooling.getPooling() == PoolingKind::Max
                ? loops.winners(pooling)
                : loops.dots(pooling, cast<FloatType>(getElementTypeOrSelf(op->getResult(0))))};
  return {pooling.getUpdates() ? loops.add(pooling, wide) : loops.pool(pooling, wide)};
}

} // namespace shardroute
