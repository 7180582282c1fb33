#include "Support/FoldedAccess.h"

#include <mlir/IR/TypeUtilities.h>

using namespace mlir;

namespace shardroute {
namespace {

Type integersUpTo(Builder builder, int64_t largest) {
  return builder.getIntegerType(largest <= INT32_MAX ? 32 : 64);
}

Value narrowed(ImplicitLocOpBuilder &inside, Number number, Value like) {
  return like.getType() == number.value().getType()
             ? number.value()
             : arith::TruncIOp::create(inside, like.getType(), number.value());
}

int64_t productAlong(ShapedType type, Span dims) {
  return product(type.getShape().slice(dims.start, dims.size));
}

} // namespace

SmallVector<OpFoldResult> FoldedAccess::tableExtents() {
  return getAsIndexOpFoldResult(op.getContext(), op.getTable().getType().getShape());
}

SmallVector<OpFoldResult> FoldedAccess::rowsExtents() {
  return getAsIndexOpFoldResult(op.getContext(), op.getRowsValue().getType().getShape());
}

OpFoldResult FoldedAccess::foldedExtent() {
  return builder.getIndexAttr(productAlong(op.getTable().getType(), foldedDims));
}

FoldedAccess::Digit FoldedAccess::digitOf(ImplicitLocOpBuilder & /*inside*/, int64_t dim,
                                          Number row) {
  const Number extent = row.constant(cast<ShapedType>(operands[0].getType()).getDimSize(dim));
  return {{row.constant(0), extent, row}, extent};
}

Value FoldedAccess::access(Value table, const Positions &positions, int64_t dim, Value updates,
                           CombinerKind combiner) {
  if (!updates)
    return shardroute::build<GetItemOp>(builder, table, positions.index, ValueRange(), dim,
                                        positions.ignore);
  return IndexPutOp::create(builder, table.getType(), combiner, table, positions.index,
                            ValueRange(), updates, dim, positions.wrap, positions.ignore);
}

Value FoldedAccess::emptyForEntries(int64_t largest) {
  return tensor::EmptyOp::create(
      builder, ArrayRef<OpFoldResult>(rowsExtents()).slice(entryDims.start, entryDims.size),
      integersUpTo(builder, largest));
}

// Once folded, a position past the end of one dimension would pass for a good one.
Value FoldedAccess::checkedSlots(int64_t number) {
  const int64_t extent = op.getTable().getType().getDimSize(op.getDim() + number);
  Type slots = RankedTensorType::get({}, integersUpTo(builder, extent));
  auto located = withInferredTypes(LocateOp::create(builder, slots, slots, operands[1 + number],
                                                    nullptr, Shape{extent}, op.getIgnoreAttr()));
  CheckOp::create(builder, located.getFaults(), extent, op.getWrap());
  return located.getSlots();
}

Value FoldedAccess::foldPositions() {
  const RankedTensorType table = op.getTable().getType();
  const ArrayRef<int64_t> entries =
      op.getRowsValue().getType().getShape().slice(entryDims.start, entryDims.size);
  SmallVector<Value> slots;
  SmallVector<AffineMap> maps;
  for (Value index : op.getIndices()) {
    slots.push_back(checkedSlots(std::ssize(slots)));
    const ArrayRef<int64_t> shape =
        op.isPerElement() ? entries : cast<ShapedType>(index.getType()).getShape();
    SmallVector<AffineExpr> read;
    for (auto [loop, extent] :
         llvm::zip(llvm::seq(entries.size() - shape.size(), entries.size()), shape))
      read.push_back(extent == entries[loop] ? builder.getAffineDimExpr(loop)
                                             : builder.getAffineConstantExpr(0));
    maps.push_back(AffineMap::get(entries.size(), 0, read, op.getContext()));
  }
  maps.push_back(builder.getMultiDimIdentityMap(entries.size()));

  // Owners follow one another row-major along the dimensions, and so do the rows of each.
  auto fold = [&](ImplicitLocOpBuilder &inside, ValueRange elements) {
    const Number zero = Number::of(inside, inside.getIndexAttr(0)), one = zero.constant(1);
    Number before = zero, held = one, within = zero, isMissing = zero;
    for (int64_t dim : llvm::seq(foldedDims.start, foldedDims.end())) {
      const bool isIndexed = !op.isPerElement() || dim == op.getDim();
      Number row =
          isIndexed ? Number::of(inside, elements[dim - op.getDim()]) : Number::ofLoop(inside, dim);
      if (isIndexed) {
        const Number extent = zero.constant(table.getDimSize(dim));
        if (op.getWrap())
          row = row.ifBelow(extent, row, row + extent);
        isMissing = row.ifBelow(extent, isMissing, one);
      }
      const auto [place, total] = digitOf(inside, dim, row);
      before = before * total + held * place.start;
      held = held * place.extent;
      within = within * place.extent + place.row;
    }
    const Number position = isMissing.ifBelow(one, before + within, zero.constant(ignored));
    return narrowed(inside, unlessRepeated(inside, position), elements.back());
  };
  return buildGeneric(builder, slots, emptyForEntries(productAlong(table, foldedDims)), maps, fold);
}

// The table of last entries is written only where it is then read, so it needs no start.
Value FoldedAccess::keepLastEntries(Value positions) {
  const RankedTensorType rows = op.getRowsValue().getType();
  auto number = [&](ImplicitLocOpBuilder &inside, ValueRange elements) {
    Number entry = Number::of(inside, inside.getIndexAttr(0));
    for (int64_t dim : llvm::seq(entryDims.start, entryDims.end()))
      entry = entry * entry.constant(rows.getDimSize(dim)) +
              wholeEntry(inside, dim, Number::ofLoop(inside, dim - entryDims.start));
    return narrowed(inside, entry, elements.back());
  };
  // As an input, the positions make the numbers invariant when they are.
  Value entries =
      buildGeneric(builder, positions, emptyForEntries(productAlong(rows, entryDims)), {}, number);
  Value byRow = tensor::EmptyOp::create(builder, ArrayRef<OpFoldResult>{foldedExtent()},
                                        getElementTypeOrSelf(entries));
  const Positions rowsNamed = shareable(positions);
  Value last =
      access(access(byRow, rowsNamed, 0, entries, CombinerKind::Replace), rowsNamed, 0, {}, {});

  auto keep = [&](ImplicitLocOpBuilder &inside, ValueRange elements) -> Value {
    Value isLast =
        arith::CmpIOp::create(inside, arith::CmpIPredicate::eq, elements[1], elements[2]);
    Value none = arith::ConstantIntOp::create(inside, elements[0].getType(), ignored);
    return arith::SelectOp::create(inside, isLast, elements[0], none);
  };
  return buildGeneric(builder, {positions, entries, last},
                      emptyForEntries(productAlong(op.getTable().getType(), foldedDims)), {}, keep);
}

Value FoldedAccess::build() {
  Value table = operands.front(), positions = foldPositions();
  const auto type = cast<RankedTensorType>(table.getType());
  SmallVector<ReassociationIndices> groups;
  for (int64_t dim : llvm::seq(type.getRank())) {
    if (dim <= foldedDims.start || dim >= foldedDims.end())
      groups.emplace_back();
    groups.back().push_back(dim);
  }
  if (foldedDims.size > 1)
    table = tensor::CollapseShapeOp::create(builder, table, groups);
  if (!op.getUpdates())
    return access(table, folded(positions), foldedDims.start, {}, {});

  const bool sets = op.getCombiner() == CombinerKind::Set;
  table = access(table, folded(sets ? keepLastEntries(positions) : positions), foldedDims.start,
                 operands.back(), sets ? CombinerKind::Replace : *op.getCombiner());
  return foldedDims.size > 1
             ? tensor::ExpandShapeOp::create(builder, type, table, groups, tableExtents())
             : table;
}

std::array<Value, 2> buildLargest(ImplicitLocOpBuilder &builder, Value input, int64_t dim,
                                  int64_t k) {
  Value positions =
      build<ArgsortOp>(builder, input, dim, /*descending=*/true, builder.getI64IntegerAttr(k));
  return {build<TakeAlongOp>(builder, input, positions, dim, /*wrap=*/false, nullptr), positions};
}

} // namespace shardroute
