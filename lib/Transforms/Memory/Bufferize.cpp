#include "Calls/Calls.h"
#include "Memory/AliasSets.h"
#include "Support/IndexingMaps.h"

#include <mlir/Dialect/Bufferization/IR/Bufferization.h>
#include <mlir/Dialect/Bufferization/Transforms/OneShotAnalysis.h>
#include <mlir/Dialect/Bufferization/Transforms/OneShotModuleBufferize.h>
#include <mlir/Dialect/Bufferization/Transforms/Passes.h>
#include <mlir/Dialect/Bufferization/Transforms/Transforms.h>
#include <mlir/Dialect/Linalg/Passes.h>
#include <mlir/IR/Matchers.h>

using namespace mlir;

namespace shardroute {

#define GEN_PASS_DEF_BUFFERIZEPASS
#include "shardroute/Transforms/Passes.h.inc"

namespace {

MemRefType contiguousType(Value buffer) {
  auto type = cast<ShapedType>(buffer.getType());
  return MemRefType::get(type.getShape(), type.getElementType());
}

/// Looks through casts, reshapes that undo each other, and branches that give the same buffer
/// either way.
Value underlyingBuffer(Value buffer) {
  if (auto cast = buffer.getDefiningOp<memref::CastOp>())
    return underlyingBuffer(cast.getSource());
  for (Value source = buffer;
       isa_and_nonnull<memref::CollapseShapeOp, memref::ExpandShapeOp>(source.getDefiningOp());) {
    source = source.getDefiningOp()->getOperand(0);
    if (source.getType() == buffer.getType())
      return underlyingBuffer(source);
  }
  auto branch = buffer.getDefiningOp<scf::IfOp>();
  if (!branch)
    return buffer;
  unsigned number = cast<OpResult>(buffer).getResultNumber();
  Value taken = underlyingBuffer(branch.thenYield().getOperand(number));
  return taken == underlyingBuffer(branch.elseYield().getOperand(number)) ? taken : buffer;
}

/// A slice that was computed in its place is still inserted there, through a second view.
bool isSameBuffer(Value a, Value b) {
  auto first = a.getDefiningOp<memref::SubViewOp>(), second = b.getDefiningOp<memref::SubViewOp>();
  return a == b || (first && second &&
                    OperationEquivalence::isEquivalentTo(first, second,
                                                         OperationEquivalence::IgnoreLocations));
}

/// A choice by one condition needs no loop over the elements, which a GPU's host could not run.
void chooseWholeTensor(arith::SelectOp select) {
  if (!isa<TensorType>(select.getType()) || isa<TensorType>(select.getCondition().getType()))
    return;
  auto yielding = [](Value value) {
    return [value](OpBuilder &builder, Location loc) { scf::YieldOp::create(builder, loc, value); };
  };
  IRRewriter rewriter(select);
  rewriter.replaceOpWithNewOp<scf::IfOp>(select, select.getCondition(),
                                         yielding(select.getTrueValue()),
                                         yielding(select.getFalseValue()));
}

/// Upstream copies an output into a new buffer only if the body reads it.
void readPartlyWrittenOutputs(linalg::LinalgOp op) {
  Operation *yield = op.getBlock()->getTerminator();
  ImplicitLocOpBuilder builder(op.getLoc(), yield);
  for (auto [init, yielded] : llvm::zip_equal(op.getDpsInitsMutable(), yield->getOpOperands()))
    if (isPartlyWritten(op, init) && !op.payloadUsesValueFromOperand(&init))
      yielded.set(arith::SelectOp::create(builder, arith::ConstantIntOp::create(builder, 1, 1),
                                          yielded.get(), op.getMatchingBlockArgument(&init)));
}

/// The workspace has one place for an allocation in a loop, so a buffer that one iteration hands to
/// the next must live outside of it. This gives each such value a home there.
void giveCarriedBuffersAHome(scf::ForOp loop) {
  ImplicitLocOpBuilder before(loop.getLoc(), loop);
  ImplicitLocOpBuilder atEnd(loop.getLoc(), loop.getBody()->getTerminator());
  SmallVector<std::pair<Value, Value>> moves;
  for (OpOperand &init : loop.getInitArgsMutable()) {
    BlockArgument carried = loop.getTiedLoopRegionIterArg(&init);
    OpOperand *yielded = loop.getTiedLoopYieldedValue(carried);
    if (!isa<MemRefType>(carried.getType()))
      continue;
    Value home = init.get();
    if (underlyingBuffer(yielded->get()) != carried) {
      Value buffer = memref::AllocOp::create(before, contiguousType(carried));
      memref::CopyOp::create(before, init.get(), buffer);
      // All values are set aside before any is stored, since they may trade places.
      Value next = memref::AllocOp::create(atEnd, contiguousType(carried));
      memref::CopyOp::create(atEnd, yielded->get(), next);
      moves.emplace_back(next, buffer);
      home = before.createOrFold<memref::CastOp>(carried.getType(), buffer);
    }
    init.set(home);
    yielded->set(carried);
    carried.replaceAllUsesWith(home);
    loop.getTiedLoopResult(&init).replaceAllUsesWith(home);
  }
  for (auto [next, buffer] : moves)
    memref::CopyOp::create(atEnd, next, buffer);
}

/// Makes `output` take the place of an allocation that `buffer` is, or is a reshape of.
bool replaceAllocation(Value buffer, Value output) {
  Operation *source = buffer.getDefiningOp();
  while (isa_and_nonnull<memref::CollapseShapeOp, memref::ExpandShapeOp>(source))
    source = source->getOperand(0).getDefiningOp();
  auto alloc = dyn_cast_or_null<memref::AllocOp>(source);
  if (!alloc || !isPlainBuffer(alloc.getType()))
    return false;
  if (MemRefType type = alloc.getType(); type != output.getType()) {
    OpBuilder builder(alloc);
    output = memref::ReinterpretCastOp::create(builder, alloc.getLoc(), type, output, 0,
                                               type.getShape(), type.getStridesAndOffset().first);
  }
  alloc.replaceAllUsesWith(output);
  alloc.erase();
  return true;
}

/// Upstream would compare each result with each argument, for the sake of callers. So a call reads
/// the results in place of the return.
void hideResults(func::FuncOp function) {
  Operation *exit = returnOf(function);
  ImplicitLocOpBuilder builder(exit->getLoc(), exit);
  calls::Results::with().call(builder, exit->getOperands());
  exit->setOperands({});
  function.removeResAttrsAttr();
  updateFunctionType(function);
}

/// Results that are fresh allocations are computed in the outputs; others are copied there.
void turnResultsIntoOutputs(func::FuncOp function) {
  Operation *hidden = returnOf(function)->getPrevNode();
  ImplicitLocOpBuilder builder(hidden->getLoc(), hidden);
  SmallVector<DictionaryAttr> attributes;
  function.getAllArgAttrs(attributes);
  SmallVector<int64_t> donors;
  DenseSet<Value> taken;
  for (OpOperand &result : hidden->getOpOperands()) {
    Value output = function.front().addArgument(contiguousType(result.get()), hidden->getLoc());
    attributes.push_back(builder.getDictionaryAttr({}));
    Value computed = underlyingBuffer(result.get());

    auto argument = dyn_cast<BlockArgument>(computed);
    const bool donated = argument && attributes[argument.getArgNumber()].contains(attr::donate) &&
                         taken.insert(argument).second;
    donors.push_back(donated ? int64_t{argument.getArgNumber()} : -1);

    if (!replaceAllocation(computed, output))
      memref::CopyOp::create(builder, computed, output);
  }
  hidden->erase();
  updateFunctionType(function);
  function.setAllArgAttrs(attributes);
  function->setAttr(attr::donors, builder.getDenseI64ArrayAttr(donors));
}

/// Copies and fills go to the device, which is good at them, and needs no generated code for them.
void useRuntimeForMemory(func::FuncOp function) {
  IRRewriter rewriter(function.getContext());
  auto replace = [](Operation *op, const BoundCallee &callee, ValueRange buffers) {
    ImplicitLocOpBuilder builder(op->getLoc(), op);
    callee.call(builder, buffers);
    op->erase();
  };
  function.walk([&](memref::CopyOp copy) {
    Value from = underlyingBuffer(copy.getSource()), to = underlyingBuffer(copy.getTarget());
    if (isSameBuffer(from, to))
      return rewriter.eraseOp(copy);
    if (isPlainBuffer(from.getType()) && isPlainBuffer(to.getType()))
      return replace(
          copy, calls::Copy::with(runtime::CopyParams::contiguous(byteSize(contiguousType(to)))),
          {from, to});
    rewriter.setInsertionPoint(copy);
    rewriter.replaceOpWithNewOp<linalg::CopyOp>(copy, from, to);
  });
  function.walk([&](linalg::FillOp fill) {
    Value to = underlyingBuffer(fill.output());
    MemRefType type = contiguousType(to);
    TypedAttr scalar;
    if (!isPlainBuffer(to.getType()) || !matchPattern(fill.value(), m_Constant(&scalar)) ||
        scalar.getType() != type.getElementType() || elementBytes(type) > 8)
      return;
    replace(fill, calls::Fill::with({type.getNumElements(), elementBytes(type), bitsOf(scalar)}),
            to);
  });
}

LogicalResult turnTensorsIntoBuffers(ModuleOp module) {
  using namespace bufferization;
  OneShotBufferizationOptions options;
  options.allowReturnAllocsFromLoops = true;
  options.bufferizeFunctionBoundaries = true;
  options.setFunctionBoundaryTypeConversion(LayoutMapOption::IdentityLayoutMap);
  BufferizationState state;
  if (failed(insertTensorCopies(module, options, state)))
    return failure();
  // Upstream would remove these one by one, and copy the attributes of all arguments each time.
  for (func::FuncOp function : module.getOps<func::FuncOp>())
    editArgumentAttributes(function, [](unsigned, NamedAttrList &attributes) {
      attributes.erase(BufferizationDialect::kWritableAttrName);
    });
  return bufferizeModuleOp(module, options, state);
}

struct BufferizePass : impl::BufferizePassBase<BufferizePass> {
  void runOnOperation() override {
    if (failed(forEachFunction(getOperation(), prepareTensors)) || failed(runOneShot()))
      return signalPassFailure();
    for (func::FuncOp function : getOperation().getOps<func::FuncOp>()) {
      function.walk(giveCarriedBuffersAHome);
      // The casts hide strides, without which loops stay scalar.
      function.walk([](linalg::LinalgOp op) { (void)memref::foldMemRefCast(op); });
      turnResultsIntoOutputs(function);
      useRuntimeForMemory(function);
    }
  }

  static LogicalResult prepareTensors(func::FuncOp function) {
    if (failed(requireStaticTypes(function, "shard-specialize")))
      return failure();
    auto refuse = [](ShapedOpInterface op) -> WalkResult {
      return op.emitOpError("has no form on buffers; run shard-lower-to-calls first");
    };
    if (function.walk(refuse).wasInterrupted())
      return failure();
    expandSplatConstants(function);
    function.walk(chooseWholeTensor);
    function.walk(readPartlyWrittenOutputs);
    hideResults(function);
    editArgumentAttributes(function, [&](unsigned, NamedAttrList &attributes) {
      // Placements describe tensors, and have served their purpose.
      attributes.erase(attr::sharding);
      attributes.erase(attr::wholeShape);
      attributes.set(bufferization::BufferizationDialect::kWritableAttrName,
                     BoolAttr::get(function.getContext(), attributes.get(attr::donate) != nullptr));
    });
    return success();
  }

  LogicalResult runOneShot() {
    OpPassManager steps(ModuleOp::getOperationName());
    steps.addPass(createConvertElementwiseToLinalgPass());
    if (failed(runPipeline(steps, getOperation())))
      return failure();
    getOperation().walk(splitAliasSets);
    // A tile of a result is then computed in its place.
    steps.clear();
    steps.addPass(bufferization::createEmptyTensorEliminationPass());
    auto isInsertion = [](tensor::InsertSliceOp) { return WalkResult::interrupt(); };
    if (getOperation().walk(isInsertion).wasInterrupted() &&
        failed(runPipeline(steps, getOperation())))
      return failure();
    return turnTensorsIntoBuffers(getOperation());
  }
};

} // namespace
} // namespace shardroute
