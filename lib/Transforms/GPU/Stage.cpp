#include "GPU/Stage.h"

#include "Support/Structured.h"

using namespace mlir;

namespace shardroute {

int64_t Stage::Access::distanceAlong(unsigned loop) const {
  auto type = dyn_cast<MemRefType>(buffer.getType());
  if (!type || !map.isFunctionOfDim(loop))
    return 0;
  Shape point(map.getNumDims(), 0);
  SmallVector<int64_t> here = map.compose(point), strides = type.getStridesAndOffset().first;
  point[loop] = 1;
  int64_t distance = 0;
  for (auto [from, to, stride] : llvm::zip_equal(here, map.compose(point), strides)) {
    if (from != to && ShapedType::isDynamic(stride))
      return INT32_MAX;
    distance += (to - from) * stride;
  }
  return std::abs(distance);
}

bool Stage::Access::isIndexedBy(unsigned loop) const {
  return llvm::is_contained(map.getResults(), getAffineDimExpr(loop, map.getContext()));
}

Stage Stage::of(linalg::LinalgOp op) {
  Stage stage{.body = op.getBlock()};
  llvm::append_range(stage.extents, op.getStaticLoopRanges());
  for (OpOperand &operand : op->getOpOperands()) {
    Access access{operand.get(), op.getMatchingIndexingMap(&operand)};
    if (op.isDpsInit(&operand))
      stage.outputs.push_back({access});
    else
      stage.inputs.push_back(access);
  }
  auto serial = llvm::filter_to_vector(llvm::seq(op.getNumLoops()),
                                       [&](unsigned loop) { return stage.isSerial(loop); });
  for (unsigned number : llvm::seq<unsigned>(stage.outputs.size())) {
    Output &output = stage.outputs[number];
    output.isAccumulated = !serial.empty() && llvm::none_of(serial, [&](unsigned loop) {
      return output.map.isFunctionOfDim(loop);
    });
    if (output.isAccumulated)
      output.combiner = combinerOf(op, number);
    output.yielded =
        output.combiner ? termOf(op, number) : stage.body->getTerminator()->getOperand(number);
  }
  return stage;
}

// The maps decide, and not the iterator types, which nothing verifies.
bool Stage::isSerial(unsigned loop) const {
  return extents[loop] > 1 &&
         !llvm::all_of(outputs, [&](const Output &output) { return output.isIndexedBy(loop); });
}

bool Stage::canSplit() const {
  return llvm::all_of(outputs, [&](const Output &output) {
    return output.combiner || llvm::all_of(llvm::seq<unsigned>(extents.size()), [&](unsigned loop) {
             return extents[loop] == 1 || output.isIndexedBy(loop);
           });
  });
}

} // namespace shardroute
