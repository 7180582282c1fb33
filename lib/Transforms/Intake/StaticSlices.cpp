// Bufferization compares each tile of a tensor with each other one. Upstream solves a system of
// inequalities for every offset and size, even if it is a constant.

#include "Intake/StaticSlices.h"

#include <mlir/Dialect/Tensor/IR/Tensor.h>
#include <mlir/Interfaces/SubsetOpInterface.h>

using namespace mlir;

namespace shardroute {
namespace {

auto numbersOf(OffsetSizeAndStrideOpInterface slice) {
  return std::tuple(slice.getStaticOffsets(), slice.getStaticSizes(), slice.getStaticStrides());
}

bool isStatic(OffsetSizeAndStrideOpInterface slice) {
  return slice.getOffsets().empty() && slice.getSizes().empty() && slice.getStrides().empty();
}

template <typename Op>
struct Slice : SubsetOpInterface::ExternalModel<Slice<Op>, Op> {
  static FailureOr<HyperrectangularSlice> getAccessedHyperrectangularSlice(Operation *op) {
    return HyperrectangularSlice(cast<OffsetSizeAndStrideOpInterface>(op));
  }

  static bool operatesOnEquivalentSubset(Operation *op, SubsetOpInterface candidate,
                                         function_ref<bool(Value, Value)> areEquivalent) {
    auto own = cast<Op>(op);
    auto other = dyn_cast<OffsetSizeAndStrideOpInterface>(candidate.getOperation());
    if (!other || !isStatic(own) || !isStatic(other))
      return mlir::detail::defaultOperatesOnEquivalentSubset(op, candidate, areEquivalent);
    return numbersOf(own) == numbersOf(other) &&
           areEquivalent(mlir::detail::getTensorContainer(op), candidate.getTensorContainer());
  }
};

} // namespace

void registerStaticSliceComparison(DialectRegistry &registry) {
  registry.addExtension(+[](MLIRContext *context, tensor::TensorDialect *) {
    tensor::ExtractSliceOp::attachInterface<Slice<tensor::ExtractSliceOp>>(*context);
    tensor::InsertSliceOp::attachInterface<Slice<tensor::InsertSliceOp>>(*context);
  });
}

} // namespace shardroute
