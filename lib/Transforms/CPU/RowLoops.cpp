#include "CPU/RowLoops.h"

using namespace mlir;

namespace shardroute {
namespace {

/// Wider rows are prefetched and copied well by the runtime.
constexpr int64_t mostRowBytes = 16;

MemRefType typeOf(Value buffer) { return cast<MemRefType>(buffer.getType()); }

} // namespace

Value sliceAlong(ImplicitLocOpBuilder &builder, Value buffer, AffineMap map, unsigned loop,
                 Value begin, int64_t extent) {
  if (!map.isFunctionOfDim(loop))
    return buffer;
  SmallVector<OpFoldResult> offsets, sizes;
  for (auto [position, whole] : llvm::zip_equal(map.getResults(), typeOf(buffer).getShape())) {
    const bool isCut = position.isFunctionOfDim(loop);
    offsets.push_back(isCut ? OpFoldResult(begin) : builder.getIndexAttr(0));
    sizes.push_back(builder.getIndexAttr(isCut ? extent : whole));
  }
  return memref::SubViewOp::create(
      builder, buffer, offsets, sizes,
      SmallVector<OpFoldResult>(sizes.size(), builder.getIndexAttr(1)));
}

bool OwnRows::suit(ListReader reader) const {
  const int64_t indexRank = typeOf(slots).getRank();
  const ArrayRef<int64_t> row = typeOf(list).getShape().drop_front(indexRank);
  // A row of one element leaves nothing for the lanes.
  if (typeOf(table).getShape().drop_front() != row || typeOf(table).getDimSize(0) == 0 ||
      product(row) == 1 || product(row) * elementBytes(table.getType()) > mostRowBytes)
    return false;
  return reader.op.getNumReductionLoops() == 0 &&
         llvm::all_of(reader.op->getOpOperands(), [&](OpOperand &operand) {
           const AffineMap map = reader.op.getMatchingIndexingMap(&operand);
           return operand.get() != list ||
                  (llvm::all_of(map.getResults().slice(1, indexRank - 1),
                                llvm::IsaPred<AffineConstantExpr>) &&
                   !map.getMinorSubMap(row.size()).isFunctionOfDim(reader.loop));
         });
}

Value OwnRows::cover(ImplicitLocOpBuilder &builder, Value someSlots) const {
  Type slot = typeOf(slots).getElementType();
  Value first = arith::IndexCastOp::create(builder, slot, firstSlot);
  Value furthest = memref::AllocOp::create(builder, MemRefType::get({}, slot));
  memref::StoreOp::create(builder, arith::ConstantIntOp::create(builder, slot, 0), furthest);
  const int64_t rank = typeOf(slots).getRank();
  // Taken as unsigned, filler and slots before the first lie furthest.
  auto body = [&](OpBuilder &inside, Location loc, ValueRange elements) {
    Value row = arith::SubIOp::create(inside, loc, elements[0], first);
    linalg::YieldOp::create(inside, loc,
                            arith::MaxUIOp::create(inside, loc, elements[1], row).getResult());
  };
  linalg::GenericOp::create(builder, someSlots, furthest,
                            ArrayRef<AffineMap>{builder.getMultiDimIdentityMap(rank),
                                                AffineMap::get(rank, 0, builder.getContext())},
                            SmallVector(rank, utils::IteratorType::reduction), body);
  return arith::CmpIOp::create(
      builder, arith::CmpIPredicate::ult, memref::LoadOp::create(builder, furthest),
      arith::ConstantIntOp::create(builder, slot, typeOf(table).getDimSize(0)));
}

void OwnRows::feed(ImplicitLocOpBuilder &builder, ListReader reader, Value begin,
                   int64_t extent) const {
  auto constant = [&](int64_t number) -> Value {
    return arith::ConstantIndexOp::create(builder, number);
  };
  Value end = arith::AddIOp::create(builder, begin, constant(extent));
  auto loop = scf::ForOp::create(builder, begin, end, constant(1));
  loop->setAttr(rowLoopAttr, builder.getUnitAttr());
  const OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointToStart(loop.getBody());

  const int64_t indexRank = typeOf(slots).getRank();
  SmallVector<Value> operands;
  SmallVector<AffineMap> maps = reader.op.getIndexingMapsArray();
  for (auto [operand, map] : llvm::zip_equal(reader.op->getOperands(), maps)) {
    if (operand != list) {
      operands.push_back(sliceAlong(builder, operand, map, reader.loop, loop.getInductionVar(), 1));
      continue;
    }
    SmallVector<Value> place = {loop.getInductionVar()};
    for (AffineExpr position : map.getResults().slice(1, indexRank - 1))
      place.push_back(constant(cast<AffineConstantExpr>(position).getValue()));
    Value slot = arith::IndexCastOp::create(builder, builder.getIndexType(),
                                            memref::LoadOp::create(builder, slots, place));
    map = map.dropResults(llvm::to_vector(llvm::seq<int64_t>(1, indexRank)));
    operands.push_back(sliceAlong(builder, table, map, reader.loop,
                                  arith::SubIOp::create(builder, slot, firstSlot), 1));
  }
  auto step = cast<linalg::GenericOp>(builder.clone(*reader.op));
  step->setOperands(operands);
  step.setIndexingMapsAttr(builder.getAffineMapArrayAttr(maps));
}

} // namespace shardroute
