#include "GPU/Builders.h"

#include <mlir/Dialect/GPU/IR/GPUDialect.h>

using namespace mlir;

namespace shardroute {

scf::ParallelOp enterThreads(ImplicitLocOpBuilder &builder, int64_t count) {
  auto index = [&](int64_t number) -> Value {
    return arith::ConstantIndexOp::create(builder, number);
  };
  Value first = index(0), end = index(count), step = index(1);
  auto threads = scf::ParallelOp::create(builder, first, end, step);
  builder.setInsertionPointToStart(threads.getBody());
  return threads;
}

Value Counting::constant(int64_t number) const {
  return arith::ConstantIntOp::create(builder, type, number);
}

Value Counting::fromIndex(Value index) const {
  auto widened = index.getDefiningOp<arith::IndexCastUIOp>();
  if (widened && widened.getIn().getType() == type)
    return widened.getIn();
  return builder.createOrFold<arith::IndexCastOp>(type, index);
}

Value Counting::toIndex(Value number) const {
  return builder.createOrFold<arith::IndexCastUIOp>(builder.getIndexType(), number);
}

Value Counting::multiplyAdd(Value a, Value b, Value c) const {
  return builder.createOrFold<arith::AddIOp>(builder.createOrFold<arith::MulIOp>(a, b), c);
}

Value Counting::isBelow(Value number, int64_t end) const {
  return arith::CmpIOp::create(builder, arith::CmpIPredicate::ult, number, constant(end));
}

SmallVector<Value> Counting::digitsOf(Value number, ArrayRef<int64_t> bases) const {
  if (bases.empty())
    return {};
  SmallVector<Value> digits;
  for (int64_t base : bases.drop_back()) {
    Value divisor = constant(base);
    digits.push_back(arith::RemUIOp::create(builder, number, divisor));
    number = arith::DivUIOp::create(builder, number, divisor);
  }
  digits.push_back(number);
  return digits;
}

namespace {

Value resize(ImplicitLocOpBuilder &builder, Value bits, unsigned width) {
  return convertScalarToDtype(builder, builder.getLoc(), bits, builder.getIntegerType(width),
                              /*isUnsignedCast=*/true);
}

/// An integer of that width with the scalar in its low bits.
Value toBits(ImplicitLocOpBuilder &builder, Value scalar, unsigned width) {
  if (scalar.getType().isIndex())
    return builder.createOrFold<arith::IndexCastOp>(builder.getIntegerType(width), scalar);
  Type bits = builder.getIntegerType(scalar.getType().getIntOrFloatBitWidth());
  return resize(builder, builder.createOrFold<arith::BitcastOp>(bits, scalar), width);
}

} // namespace

Value swapWithinWarp(ImplicitLocOpBuilder &builder, Value scalar, int64_t apart) {
  auto swap = [&](Value word) {
    return gpu::ShuffleOp::create(builder, word, static_cast<int32_t>(apart), warpThreads,
                                  gpu::ShuffleMode::XOR)
        .getShuffleResult();
  };
  const unsigned width = scalar.getType().getIntOrFloatBitWidth();
  Value bits = toBits(builder, scalar, std::max(width, 32U));
  Value swapped = resize(builder, swap(resize(builder, bits, 32)), width);
  if (width > 32) {
    Value half = arith::ConstantIntOp::create(builder, 32, width);
    Value high = swap(resize(builder, arith::ShRUIOp::create(builder, bits, half), 32));
    high = arith::ShLIOp::create(builder, resize(builder, high, width), half);
    swapped = arith::OrIOp::create(builder, high, swapped);
  }
  return builder.createOrFold<arith::BitcastOp>(scalar.getType(), swapped);
}

void callWithWords(ImplicitLocOpBuilder &builder, const BoundCallee &callee, ValueRange scalars) {
  // Within a loop, it would take more of the stack in each iteration.
  auto function = builder.getBlock()->getParent()->getParentOfType<func::FuncOp>();
  auto atEntry = ImplicitLocOpBuilder::atBlockBegin(builder.getLoc(), &function.front());
  Value words = memref::AllocaOp::create(
      atEntry, MemRefType::get({static_cast<int64_t>(scalars.size())}, builder.getI64Type()));
  for (auto [number, scalar] : llvm::enumerate(scalars)) {
    Value place = arith::ConstantIndexOp::create(builder, static_cast<int64_t>(number));
    memref::StoreOp::create(builder, toBits(builder, scalar, 64), words, place);
  }
  callee.call(builder, words);
}

} // namespace shardroute
