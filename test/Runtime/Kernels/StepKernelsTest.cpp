#include "Runtime/Kernels/KernelData.h"

namespace shardroute::runtime {
namespace {

/// Row 0 is named twice, row 1 never, row 2 once, and row 3 often enough for a tree of subtotals.
/// Their totals are 3, nothing, -3 and 3, so that every result is exact in every float type.
class FourRows {
public:
  FourRows(Device &device, const AccumulateParams &given) : device(device), params(given) {
    params.rows = 4;
    slots = {3, 0, 2, filler, 0};
    addends = {3, 1, -3, 5, 2};
    for (int pair = 0; pair < 20; ++pair) {
      slots.insert(slots.end(), {3, 3});
      addends.insert(addends.end(), {1, -1});
    }
    params.count = std::ssize(slots);
  }

  /// A tensor whose rows each hold one number.
  Bytes filled(const Numbers &byRow) const {
    Numbers all;
    for (int64_t outer = 0; outer < params.outer; ++outer)
      for (double number : byRow)
        all.insert(all.end(), params.width, number);
    return encode(params.type, all);
  }

  void take(const RowStep &step, const DeviceBytes &table) const {
    const DeviceBytes list(device, filled(addends)), scratch = scratchFor(device, params);
    const DeviceBytes order = sortedOrder(device, params.slotBytes, params.rows, slots);
    device.kernels().accumulate(params, list.data(), {}, order.data(), {table.data(), &step},
                                scratch.data());
  }

private:
  Device &device;
  AccumulateParams params;
  Integers slots;
  Numbers addends;
};

/// The state is also tried off the alignment of the table.
void forEachFloatTable(const std::function<void(Device &, const FourRows &, int64_t)> &body) {
  onDevices([&](Device &device) {
    forEachKindOfSum([&](const AccumulateParams &params) {
      for (int64_t skew : {int64_t{0}, byteWidth(params.type)})
        if (isFloat(params.type))
          body(device, FourRows(device, params), skew);
    });
  });
}

TEST(RowStep, AdagradSquaresEachRowsTotal) {
  forEachFloatTable([](Device &device, const FourRows &rows, int64_t skew) {
    const DeviceBytes table(device, rows.filled({1, 1, 1, 2}));
    const DeviceBytes squares(device, rows.filled({16, 16, 7, 0}), skew);
    const DeviceBytes factor(device, encode(ElementType::F64, Numbers{4}));
    rows.take({.rule = RowStep::Rule::Adagrad,
               .rate = 42,
               .epsilon = 3,
               .rateFactor = reinterpret_cast<const double *>(factor.data()),
               .squares = squares.data()},
              table);
    EXPECT_TRUE(sameBytes(squares.read(), rows.filled({25, 16, 16, 9})));
    EXPECT_TRUE(sameBytes(table.read(), rows.filled({-62, 1, 73, -82})));
  });
}

TEST(RowStep, AdamMovesOnlyTheAveragesOfRowsThatAreNamed) {
  forEachFloatTable([](Device &device, const FourRows &rows, int64_t skew) {
    const DeviceBytes table(device, rows.filled({1, 1, 1, 2}));
    const DeviceBytes squares(device, rows.filled({9, 5, 169, 9}));
    const DeviceBytes mean(device, rows.filled({1, 5, 13, -5}), skew);
    rows.take({.rule = RowStep::Rule::Adam,
               .maximizes = true,
               .rate = 2,
               .epsilon = 1,
               .meanDecay = 0.5,
               .squaresDecay = 0.25,
               .squares = squares.data(),
               .mean = mean.data()},
              table);
    EXPECT_TRUE(sameBytes(mean.read(), rows.filled({-1, 5, 8, -4})));
    EXPECT_TRUE(sameBytes(squares.read(), rows.filled({9, 5, 49, 9})));
    EXPECT_TRUE(sameBytes(table.read(), rows.filled({1.5, 1, -1, 4})));
  });
}

} // namespace
} // namespace shardroute::runtime
