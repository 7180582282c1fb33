#include "Runtime/Kernels/KernelData.h"

namespace shardroute::runtime {
namespace {

/// With a gap after each line and each matrix.
MatrixLayout looseLayout(int64_t rows, int64_t columns, bool transposed) {
  const int64_t line = (transposed ? rows : columns) + 1;
  return {(transposed ? columns : rows) * line + 3, line, transposed};
}

int64_t placeOf(const MatrixLayout &layout, int64_t batch, int64_t row, int64_t column) {
  return batch * layout.batchStride +
         (layout.transposed ? column * layout.lineStride + row : row * layout.lineStride + column);
}

ProductParams productOf(ElementType type, int64_t rows, int64_t columns, int64_t depth, int flags) {
  return {.batches = 2,
          .rows = rows,
          .columns = columns,
          .depth = depth,
          .type = type,
          .fresh = flags & 1,
          .left = looseLayout(rows, depth, flags & 2),
          .right = looseLayout(depth, columns, flags & 4),
          .result = looseLayout(rows, columns, false)};
}

Numbers numbersFor(const MatrixLayout &layout) {
  return randomValues<double>(2 * layout.batchStride, -9, 9);
}

Bytes multiplied(Device &device, const ProductParams &params, const Numbers &left,
                 const Numbers &right, const Numbers &result, int64_t skew = 0) {
  DeviceBytes a(device, encode(params.type, left), skew);
  DeviceBytes b(device, encode(params.type, right), skew);
  DeviceBytes c(device, encode(params.type, result), skew);
  EXPECT_THAT(device.kernels().products().prepare(), isOk());
  device.kernels().products().multiply(params, a.data(), b.data(), c.data());
  return c.read();
}

void expectProduct(Device &device, const ProductParams &params) {
  const Numbers left = numbersFor(params.left), right = numbersFor(params.right);
  Numbers before = numbersFor(params.result), wanted = before;
  for (int64_t batch = 0; batch < params.batches; ++batch) {
    for (int64_t row = 0; row < params.rows; ++row) {
      for (int64_t column = 0; column < params.columns; ++column) {
        const int64_t place = placeOf(params.result, batch, row, column);
        if (params.fresh) {
          before[place] = std::numeric_limits<double>::quiet_NaN();
          wanted[place] = 0;
        }
        for (int64_t k = 0; k < params.depth; ++k)
          wanted[place] += left[placeOf(params.left, batch, row, k)] *
                           right[placeOf(params.right, batch, k, column)];
      }
    }
  }
  EXPECT_TRUE(
      sameBytes(multiplied(device, params, left, right, before), encode(params.type, wanted)))
      << params.rows << " x " << params.columns;
}

void forEachProduct(const std::function<void(const ProductParams &)> &body) {
  for (ElementType type : {ElementType::F32, ElementType::F64})
    for (auto [rows, columns] : {std::pair(19, 7), {37, 1}, {1, 37}})
      for (int flags = 0; flags < 8; ++flags)
        body(productOf(type, rows, columns, 43, flags));
}

TEST(Products, OfEveryLayoutLeaveTheGapsAndNeverReadAFreshResult) {
  onDevices([](Device &device) {
    forEachProduct([&](const ProductParams &params) { expectProduct(device, params); });
  });
}

TEST(Products, OnTheCpuRoundAlikeAtEveryAlignment) {
  std::unique_ptr<Device> device = makeCpuDevice();
  if (!device->kernels().products().prepare().ok())
    GTEST_SKIP() << "built without OpenBLAS";
  forEachProduct([&](const ProductParams &params) {
    Numbers left = numbersFor(params.left), right = numbersFor(params.right);
    for (double &number : left)
      number /= 7;
    const Numbers before = numbersFor(params.result);
    EXPECT_TRUE(sameBytes(multiplied(*device, params, left, right, before, byteWidth(params.type)),
                          multiplied(*device, params, left, right, before)));
  });
}

TEST(Products, OfAllRanksRunAtOnce) {
  onRanks(5, [](Rank &rank) {
    for (int flags = 0; flags < 4; ++flags)
      expectProduct(rank.device(), productOf(ElementType::F32, 20 + rank.rank(), 24, 40, flags));
  });
}

} // namespace
} // namespace shardroute::runtime
