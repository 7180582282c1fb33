#include "Calls/Calls.h"

using namespace mlir;

namespace shardroute {

CallOp BoundCallee::call(ImplicitLocOpBuilder &builder, ValueRange buffers, int64_t group) const {
  SmallVector<Type> updated;
  for (int64_t written : signatureOf(callee).writes)
    if (isa<TensorType>(buffers[written].getType()))
      updated.push_back(buffers[written].getType());
  return CallOp::create(builder, updated, static_cast<uint32_t>(callee), buffers, words, tables,
                        group);
}

Shape tablesOf(ArrayRef<Shape> sizes) {
  Shape tables;
  for (const Shape &list : sizes)
    llvm::append_range(tables, boundsOf(list));
  return tables;
}

} // namespace shardroute
