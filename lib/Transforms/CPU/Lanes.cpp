#include "CPU/Lanes.h"

using namespace mlir;

namespace shardroute {

int64_t countLanes(Value value) {
  auto type = dyn_cast<VectorType>(value.getType());
  return type ? type.getNumElements() : 1;
}

Value laneOf(ImplicitLocOpBuilder &builder, Value value, int64_t lane) {
  return isa<VectorType>(value.getType()) ? vector::ExtractOp::create(builder, value, lane) : value;
}

Value asVector(ImplicitLocOpBuilder &builder, Value value, int64_t lanes) {
  if (isa<VectorType>(value.getType()))
    return value;
  return vector::BroadcastOp::create(builder, VectorType::get(lanes, value.getType()), value);
}

Value vectorOf(ImplicitLocOpBuilder &builder, ValueRange scalars) {
  return vector::FromElementsOp::create(
      builder, VectorType::get(std::ssize(scalars), scalars.front().getType()), scalars);
}

FlatBuffer::FlatBuffer(ImplicitLocOpBuilder &builder, Value buffer)
    : builder(builder), holdsBits(getElementTypeOrSelf(buffer).isInteger(1)) {
  auto type = cast<MemRefType>(buffer.getType());
  auto [strides, offset] = type.getStridesAndOffset();
  int64_t span = 1;
  for (auto [extent, stride] : llvm::zip_equal(type.getShape(), strides))
    span += (extent - 1) * stride;
  OpFoldResult start = builder.getIndexAttr(offset);
  if (ShapedType::isDynamic(offset))
    start = memref::ExtractStridedMetadataOp::create(builder, buffer).getOffset();
  auto flatType = MemRefType::get({span}, type.getElementType(),
                                  StridedLayoutAttr::get(builder.getContext(), offset, {1}));
  OpFoldResult size = builder.getIndexAttr(span), step = builder.getIndexAttr(1);
  flat = memref::ReinterpretCastOp::create(builder, flatType, buffer, start, ArrayRef(size),
                                           ArrayRef(step));
  // Both types have one descriptor in LLVM, where the cast dissolves.
  if (holdsBits)
    flat = UnrealizedConversionCastOp::create(builder, flatType.clone(builder.getI8Type()), flat)
               .getResult(0);
}

Value FlatBuffer::advance(Value offset, int64_t distance) const {
  return builder.createOrFold<arith::AddIOp>(offset,
                                             arith::ConstantIndexOp::create(builder, distance));
}

Value FlatBuffer::load(Value offset, int64_t stride, int64_t lanes) const {
  auto loadLane = [&](int64_t lane) -> Value {
    return memref::LoadOp::create(builder, flat, advance(offset, lane * stride));
  };
  Value value;
  if (stride == 0)
    value = loadLane(0);
  else if (stride == 1)
    value = vector::LoadOp::create(builder, VectorType::get(lanes, getElementTypeOrSelf(flat)),
                                   flat, offset);
  else
    value = vectorOf(builder, llvm::map_to_vector(llvm::seq(lanes), loadLane));
  if (!holdsBits)
    return value;
  Value zero = arith::ConstantOp::create(builder, builder.getZeroAttr(value.getType()));
  return arith::CmpIOp::create(builder, arith::CmpIPredicate::ne, value, zero);
}

void FlatBuffer::store(Value value, Value offset, int64_t stride, int64_t lanes) const {
  if (holdsBits)
    value =
        arith::ExtUIOp::create(builder, withElements(value.getType(), builder.getI8Type()), value);
  if (stride == 1)
    vector::StoreOp::create(builder, asVector(builder, value, lanes), flat, offset);
  else
    for (int64_t lane : llvm::seq(lanes))
      memref::StoreOp::create(builder, laneOf(builder, value, lane), flat,
                              advance(offset, lane * stride));
}

} // namespace shardroute
