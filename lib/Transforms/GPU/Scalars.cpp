// A scalar passes from one kernel to another through a cell, which is a buffer of one element.

#include "GPU/Scalars.h"

#include "shardroute/Runtime/Device/Launch.h"

#include <mlir/Transforms/RegionUtils.h>

using namespace mlir;

namespace shardroute {
namespace {

/// Each op may bring a few arguments to its kernel.
constexpr size_t mostOpsInKernel = runtime::maxKernelArguments / 8;

bool isBuffer(Type type) { return isa<ShapedType>(type); }

Value makeCell(Operation *before, Type element) {
  ImplicitLocOpBuilder builder(before->getLoc(), before);
  return memref::AllocOp::create(builder, MemRefType::get({}, element));
}

class DeviceScalars {
public:
  explicit DeviceScalars(func::FuncOp function) {
    function.walk<WalkOrder::PreOrder>([&](Operation *op) {
      if (auto load = dyn_cast<memref::LoadOp>(op))
        spread(load);
      return isa<scf::ParallelOp>(op) ? WalkResult::skip() : WalkResult::advance();
    });
  }

  /// Gathers neighbouring ops of the device. Plain ops without effects may lie between them, since
  /// those of the host use none of their results.
  void gather(Block &block) {
    for (Operation &op : block)
      if (isa<scf::ForOp, scf::IfOp>(op) && !runsOnDevice(&op))
        passThroughCells(&op);
    SmallVector<Operation *> group;
    for (Operation &op : llvm::make_early_inc_range(block)) {
      if (group.size() == mostOpsInKernel)
        enclose(group, &op);
      if (runsOnDevice(&op)) {
        group.push_back(&op);
        continue;
      }
      if (op.hasTrait<OpTrait::IsTerminator>() || op.getNumRegions() > 0 ||
          !(isMemoryEffectFree(&op) || isa<memref::AllocOp>(op)))
        enclose(group, &op);
      if (isa<scf::ForOp, scf::IfOp>(op))
        for (Region &region : op.getRegions())
          llvm::for_each(region, [&](Block &inner) { gather(inner); });
    }
  }

  /// Gives a cell to each scalar that is used outside of the kernel that computes it.
  LogicalResult connect() {
    for (scf::ParallelOp kernel : kernels)
      for (Operation &op : *kernel.getBody())
        for (Value result : op.getResults())
          if (failed(connect(kernel, result)))
            return failure();
    return success();
  }

private:
  void spread(Value scalar) {
    for (SmallVector<Value> pending = {scalar}; !pending.empty();) {
      Value value = pending.pop_back_val();
      if (isBuffer(value.getType()) || !onDevice.insert(value).second)
        continue;
      for (OpOperand &use : value.getUses())
        pending.append(influencedBy(use));
    }
  }

  /// A loop or a branch does so as a whole if it only works on scalars, and gives the host nothing.
  bool runsOnDevice(Operation *op) const {
    auto isOnDevice = [&](Value value) { return onDevice.contains(value); };
    if (isa<memref::StoreOp>(op))
      return true;
    if (op->getNumResults() == 0 || !llvm::all_of(op->getResults(), isOnDevice))
      return false;
    auto check = [](Operation *inner) {
      bool needsHost =
          isa<CallOp, scf::ParallelOp>(inner) || llvm::any_of(inner->getResultTypes(), isBuffer);
      return needsHost ? WalkResult::interrupt() : WalkResult::advance();
    };
    return !op->walk(check).wasInterrupted();
  }

  /// For a loop or a branch of the host, which is left to carry a zero.
  void passThroughCells(Operation *op) {
    ImplicitLocOpBuilder builder(op->getLoc(), op);
    for (OpResult result : op->getResults()) {
      if (!onDevice.contains(result))
        continue;
      Value cell = makeCell(op, result.getType());
      auto storeInstead = [&](OpOperand &passed) {
        builder.setInsertionPoint(passed.getOwner());
        memref::StoreOp::create(builder, passed.get(), cell);
        passed.set(arith::ConstantOp::create(builder, builder.getZeroAttr(result.getType())));
      };
      auto loadInstead = [&](Value received) {
        builder.setInsertionPointAfterValue(received);
        Value loaded = memref::LoadOp::create(builder, cell);
        received.replaceAllUsesWith(loaded);
        onDevice.erase(received);
        onDevice.insert(loaded);
      };
      for (Region &region : op->getRegions())
        storeInstead(region.front().getTerminator()->getOpOperand(result.getResultNumber()));
      if (auto loop = dyn_cast<scf::ForOp>(op)) {
        storeInstead(*loop.getTiedLoopInit(result));
        loadInstead(loop.getRegionIterArgs()[result.getResultNumber()]);
      }
      loadInstead(result);
    }
  }

  void enclose(SmallVector<Operation *> &group, Operation *before) {
    if (group.empty())
      return;
    ImplicitLocOpBuilder builder(group.front()->getLoc(), before);
    kernels.push_back(enterThreads(builder, 1));
    for (Operation *op : std::exchange(group, {}))
      op->moveBefore(kernels.back().getBody()->getTerminator());
  }

  static LogicalResult connect(scf::ParallelOp kernel, Value scalar) {
    llvm::SetVector<scf::ParallelOp> readers;
    for (Operation *user : scalar.getUsers()) {
      auto reader = user->getParentOfType<scf::ParallelOp>();
      if (!reader)
        return user->emitOpError("runs on the host, but needs the contents of a buffer");
      if (reader != kernel)
        readers.insert(reader);
    }
    if (readers.empty())
      return success();
    Value cell = makeCell(kernel, scalar.getType());
    ImplicitLocOpBuilder builder(scalar.getLoc(), kernel.getBody()->getTerminator());
    memref::StoreOp::create(builder, scalar, cell);
    for (scf::ParallelOp reader : readers) {
      builder.setInsertionPointToStart(reader.getBody());
      replaceAllUsesInRegionWith(scalar, memref::LoadOp::create(builder, cell), reader.getRegion());
    }
    return success();
  }

  DenseSet<Value> onDevice;
  SmallVector<scf::ParallelOp> kernels;
};

} // namespace

LogicalResult keepScalarsOnDevice(func::FuncOp function) {
  DeviceScalars scalars(function);
  scalars.gather(function.front());
  return scalars.connect();
}

} // namespace shardroute
