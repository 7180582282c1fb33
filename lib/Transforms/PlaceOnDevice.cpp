#include "Calls.h"

#include "shardroute/Runtime/Device.h"

using namespace mlir;

namespace shardroute {

#define GEN_PASS_DEF_PLACEONDEVICEPASS
#include "shardroute/Transforms/Passes.h.inc"

namespace {

LogicalResult verifyNoHostAccess(func::FuncOp function) {
  if (!function->hasAttr(attr::workspaceBytes) || function.getNumArguments() == 0)
    return function.emitError() << "@" << function.getName()
                                << " has no workspace; run shard-plan-workspace first";
  auto check = [](Operation *op) -> WalkResult {
    if (!isa<linalg::LinalgOp, memref::LoadOp, memref::StoreOp, memref::CopyOp>(op))
      return WalkResult::advance();
    return op->emitError(
        "this op works on single elements, but on CUDA only index ops, "
        "collectives, constants, fills, contiguous copies and reshapes run so far");
  };
  return failure(function.walk<WalkOrder::PreOrder>(check).wasInterrupted());
}

int64_t workspaceBytesOf(func::FuncOp function) {
  return function->getAttrOfType<IntegerAttr>(attr::workspaceBytes).getInt();
}

void setWorkspaceBytes(func::FuncOp function, int64_t bytes) {
  Builder builder(function.getContext());
  function.getArguments().back().setType(MemRefType::get({bytes}, builder.getI8Type()));
  function->setAttr(attr::workspaceBytes, builder.getI64IntegerAttr(bytes));
  updateFunctionType(function);
}

/// A function and its preparer are given the same workspace, so what lies beyond the temporaries
/// of both stays there.
void uploadConstants(func::FuncOp function) {
  SmallVector<memref::GetGlobalOp> uses;
  func::FuncOp preparer = preparerOf(function);
  for (func::FuncOp user : {preparer, function})
    if (user)
      user.walk([&](memref::GetGlobalOp use) { uses.push_back(use); });
  if (uses.empty())
    return;

  ImplicitLocOpBuilder builder(function.getLoc(), function.getContext());
  int64_t end = std::max(workspaceBytesOf(function), preparer ? workspaceBytesOf(preparer) : 0);
  if (!preparer) {
    preparer = addPreparer(function, function.getArgumentTypes().back());
    builder.setInsertionPointToEnd(&preparer.front());
    func::ReturnOp::create(builder);
  }
  DenseMap<StringRef, int64_t> offsets;
  for (memref::GetGlobalOp use : uses) {
    auto placeIn = [&](func::FuncOp owner) -> Value {
      return memref::ViewOp::create(builder, use.getType(), owner.getArguments().back(),
                                    arith::ConstantIndexOp::create(builder, offsets[use.getName()]),
                                    ValueRange());
    };
    if (offsets.try_emplace(use.getName(), end).second) {
      int64_t bytes = byteSize(use.getType());
      end += runtime::alignBuffer(bytes);
      builder.setInsertionPointToStart(&preparer.front());
      SmallVector<Value> buffers = {builder.clone(*use)->getResult(0), placeIn(preparer)};
      CallOp::create(builder, TypeRange(), "upload", buffers, ArrayRef<int64_t>(1),
                     callParams(runtime::CopyParams::contiguous(bytes)));
    }
    builder.setInsertionPoint(use);
    use.replaceAllUsesWith(placeIn(use->getParentOfType<func::FuncOp>()));
    use.erase();
  }
  setWorkspaceBytes(function, end);
  setWorkspaceBytes(preparer, end);
}

struct PlaceOnDevicePass : impl::PlaceOnDevicePassBase<PlaceOnDevicePass> {
  void runOnOperation() override {
    if (failed(forEachFunction(getOperation(), verifyNoHostAccess)) ||
        failed(forEachEntry(getOperation(), [](func::FuncOp function) {
          uploadConstants(function);
          return success();
        })))
      signalPassFailure();
  }
};

} // namespace
} // namespace shardroute
