#include "Strategies/Strategy.h"

#include <llvm/ADT/TypeSwitch.h>

#include <array>

using namespace mlir;

namespace shardroute {

ArrayRef<Strategy> strategies() {
  static const std::array all = {paddedStrategy};
  return all;
}

Access::Access(IndexOpInterface op, bool widenF32)
    : table(op.getTable()), index(op.getIndex()), addends(op.getAddendsOrNull()), dim(op.getDim()),
      wrap(op.getWrap()), ignore(op.getIgnoreAttr()), widenF32(widenF32),
      rows{table.getType().getDimSize(dim)} {
  llvm::TypeSwitch<Operation *>(op).Case<RoutedGatherOp, RoutedAddOp>([&](auto routed) {
    axis = routed.getAxis();
    rows = routed.getRows().vec();
    requests = routed.getRequests().value_or(ArrayRef<int64_t>()).vec();
  });
}

RankedTensorType Access::slotsType() const {
  int64_t asked = requests.empty() ? productOrDynamic(index.getType().getShape()) : total(requests);
  bool narrow = std::max(*llvm::max_element(rows), asked) <= INT32_MAX;
  return RankedTensorType::get({}, IntegerType::get(table.getContext(), narrow ? 32 : 64));
}

int64_t Access::rowBytes() const {
  int64_t bytes = elementBytes(table.getType());
  for (auto [number, extent] : llvm::enumerate(table.getType().getShape()))
    bytes *= std::cmp_equal(number, dim) || extent == ShapedType::kDynamic ? 1 : extent;
  return bytes;
}

} // namespace shardroute
