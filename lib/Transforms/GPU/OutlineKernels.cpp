#include "Calls/Calls.h"
#include "GPU/Builders.h"

#include "shardroute/Runtime/Device/Launch.h"

#include <mlir/Dialect/GPU/IR/GPUDialect.h>
#include <mlir/IR/IRMapping.h>
#include <mlir/Transforms/RegionUtils.h>

using namespace mlir;

namespace shardroute {

#define GEN_PASS_DEF_OUTLINEKERNELSPASS
#include "shardroute/Transforms/Passes.h.inc"

namespace {

/// A buffer of any layout, seen as the stretch of memory from its lowest element to its highest.
class FlatBuffer {
public:
  FlatBuffer(ImplicitLocOpBuilder &host, Value buffer) {
    while (auto cast = buffer.getDefiningOp<memref::CastOp>())
      buffer = cast.getSource();
    type = cast<MemRefType>(buffer.getType());
    auto index = [&](int64_t number) -> Value {
      return arith::ConstantIndexOp::create(host, number);
    };
    Value address = memref::ExtractAlignedPointerAsIndexOp::create(host, buffer);
    if (type.getLayout().isIdentity()) {
      length = type.getNumElements();
    } else {
      auto layout = memref::ExtractStridedMetadataOp::create(host, buffer);
      strides =
          getValueOrCreateConstantIndexOp(host, host.getLoc(), layout.getConstifiedMixedStrides());
      origin = index(0);
      for (auto [extent, stride] : llvm::zip_equal(type.getShape(), strides)) {
        // A negative stride puts elements before the one at position 0.
        Value back = host.createOrFold<arith::MulIOp>(stride, index(1 - extent));
        back = host.createOrFold<arith::MaxSIOp>(back, index(0));
        origin = host.createOrFold<arith::AddIOp>(origin, back);
        std::optional<int64_t> known = getConstantIntValue(stride);
        length = known ? length + std::abs(*known * (extent - 1)) : maxElements;
      }
      Value lowest = arith::SubIOp::create(host, layout.getOffset(), origin);
      address = arith::AddIOp::create(
          host, address, arith::MulIOp::create(host, lowest, index(elementBytes(type))));
    }
    auto flatType = MemRefType::get({length}, type.getElementType());
    placeholder = UnrealizedConversionCastOp::create(host, flatType, address).getResult(0);
  }

  /// Has a load or a store use the flat buffer.
  template <typename Op>
  void redirect(Op access) const {
    ImplicitLocOpBuilder builder(access.getLoc(), access);
    Counting counting(builder, length);
    Value offset = origin ? counting.fromIndex(origin) : counting.constant(0);
    for (auto [dim, index] : llvm::enumerate(access.getIndices())) {
      Value position = counting.fromIndex(index);
      // In Horner's form, LLVM sees that the digits of a thread's number add up to it again.
      offset =
          origin ? counting.multiplyAdd(position, counting.fromIndex(strides[dim]), offset)
                 : counting.multiplyAdd(offset, counting.constant(type.getDimSize(dim)), position);
    }
    access.getMemrefMutable().set(placeholder);
    access.getIndicesMutable().assign(counting.toIndex(offset));
  }

private:
  MemRefType type;
  int64_t length = 1;
  /// The offset of position 0, and the strides. Absent for a contiguous buffer.
  Value origin;
  SmallVector<Value> strides;
  /// A cast of the address, which stands for the kernel's argument until there is one.
  Value placeholder;
};

LogicalResult flattenBuffers(scf::ParallelOp threads) {
  ImplicitLocOpBuilder host(threads.getLoc(), threads);
  DenseMap<Value, FlatBuffer> buffers;
  auto redirect = [&](auto access) {
    buffers.try_emplace(access.getMemref(), host, access.getMemref())
        .first->second.redirect(access);
    return WalkResult::advance();
  };
  auto visit = [&](Operation *op) -> WalkResult {
    if (auto load = dyn_cast<memref::LoadOp>(op))
      return redirect(load);
    if (auto store = dyn_cast<memref::StoreOp>(op))
      return redirect(store);
    if (llvm::any_of(op->getOperandTypes(), llvm::IsaPred<ShapedType>) ||
        llvm::any_of(op->getResultTypes(), llvm::IsaPred<ShapedType>))
      return op->emitOpError("works on a buffer, but a kernel may only load and store");
    return WalkResult::advance();
  };
  return failure(threads.getBody()->walk(visit).wasInterrupted());
}

class Outliner {
public:
  explicit Outliner(ModuleOp module) : module(module) {}

  LogicalResult outline(scf::ParallelOp threads) {
    int64_t count = getConstantIntValue(threads.getUpperBound().front()).value_or(0);
    if (threads.getNumLoops() != 1 || threads.getNumResults() != 0 || count <= 0 ||
        !isZeroInteger(threads.getLowerBound().front()) || !isOneInteger(threads.getStep().front()))
      return threads.emitOpError("must count threads from 0, as shard-map-to-threads has it do");
    if (constexpr int64_t most = INT32_MAX * blockThreads; count > most)
      return threads.emitError() << "this op needs " << count << " threads, but a GPU's grid has "
                                 << "at most " << most;
    if (failed(flattenBuffers(threads)))
      return failure();
    IRRewriter rewriter(threads);
    (void)runRegionDCE(rewriter, threads.getRegion());

    SetVector<Value> used;
    getUsedValuesDefinedAbove(threads.getRegion(), used);
    SmallVector<Value> arguments, constants;
    for (Value value : used)
      (value.getDefiningOp<arith::ConstantOp>() ? constants : arguments).push_back(value);
    // Whole warps, since a shuffle names all of a warp's threads.
    const int64_t warps = llvm::divideCeilSigned(count, warpThreads);
    runtime::LaunchParams launch{.blockThreads = std::min(warps * warpThreads, blockThreads),
                                 .arguments = std::ssize(arguments)};
    launch.blocks = llvm::divideCeilSigned(count, launch.blockThreads);
    if (launch.arguments > runtime::maxKernelArguments)
      return threads.emitError() << "this op uses " << launch.arguments << " tensors and scalars, "
                                 << "but a kernel takes at most " << runtime::maxKernelArguments;
    launch.kernel = numberOf(makeKernel(threads, count, launch, arguments, constants));

    ImplicitLocOpBuilder host(threads.getLoc(), threads);
    SmallVector<Operation *> obsolete = {threads};
    for (Value &argument : arguments) {
      if (isa<MemRefType>(argument.getType())) {
        obsolete.push_back(argument.getDefiningOp());
        argument = obsolete.back()->getOperand(0);
      }
    }
    callWithWords(host, calls::Launch::with(launch), arguments);
    llvm::for_each(obsolete, std::mem_fn(&Operation::erase));
    return success();
  }

private:
  static OwningOpRef<gpu::GPUFuncOp> makeKernel(scf::ParallelOp threads, int64_t count,
                                                const runtime::LaunchParams &launch,
                                                ValueRange arguments, ValueRange constants) {
    ImplicitLocOpBuilder builder(threads.getLoc(), threads.getContext());
    auto kernel = gpu::GPUFuncOp::create(builder, "kernel",
                                         builder.getFunctionType(arguments.getTypes(), {}));
    kernel->setAttr(gpu::GPUDialect::getKernelFuncAttrName(), builder.getUnitAttr());
    kernel.setKnownBlockSize({{static_cast<int32_t>(launch.blockThreads), 1, 1}});
    builder.setInsertionPointToStart(&kernel.front());
    IRMapping values;
    values.map(arguments, kernel.getArguments());
    for (Value constant : constants)
      builder.clone(*constant.getDefiningOp(), values);

    Counting counting(builder, count + blockThreads);
    Value block = counting.fromIndex(gpu::BlockIdOp::create(builder, gpu::Dimension::x));
    Value thread = counting.fromIndex(gpu::ThreadIdOp::create(builder, gpu::Dimension::x));
    Value number = counting.multiplyAdd(block, counting.constant(launch.blockThreads), thread);
    values.map(threads.getInductionVars().front(), counting.toIndex(number));
    auto work = scf::IfOp::create(builder, counting.isBelow(number, count));
    gpu::ReturnOp::create(builder);
    builder.setInsertionPointToStart(work.thenBlock());
    for (Operation &op : threads.getBody()->without_terminator())
      builder.clone(op, values);
    return kernel;
  }

  /// Keeps the kernel, unless there is an equal one.
  int64_t numberOf(OwningOpRef<gpu::GPUFuncOp> kernel) {
    std::string text;
    llvm::raw_string_ostream stream(text);
    kernel.get()->print(stream, OpPrintingFlags().assumeVerified().useLocalScope());
    auto [known, isNew] = numbers.try_emplace(text, numbers.size());
    if (!isNew)
      return known->second;
    if (!kernels) {
      ImplicitLocOpBuilder builder(module.getLoc(), module.getContext());
      kernels = gpu::GPUModuleOp::create(builder, "shardroute_kernels");
      SymbolTable(module).insert(kernels);
    }
    kernel->setName(runtime::kernelName(known->second));
    kernels.getBody()->push_back(kernel.release());
    return known->second;
  }

  ModuleOp module;
  gpu::GPUModuleOp kernels;
  llvm::StringMap<int64_t> numbers;
};

struct OutlineKernelsPass : impl::OutlineKernelsPassBase<OutlineKernelsPass> {
  void runOnOperation() override {
    Outliner outliner(getOperation());
    auto outlineAll = [&](func::FuncOp function) {
      auto outline = [&](scf::ParallelOp threads) {
        return succeeded(outliner.outline(threads)) ? WalkResult::skip() : WalkResult::interrupt();
      };
      return failure(failed(requireWorkspace(function)) ||
                     function.walk<WalkOrder::PreOrder>(outline).wasInterrupted());
    };
    if (failed(forEachFunction(getOperation(), outlineAll)))
      signalPassFailure();
  }
};

} // namespace
} // namespace shardroute
