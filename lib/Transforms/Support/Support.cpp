#include "Support/Support.h"

#include "shardroute/Core/Errors.h"

#include <mlir/IR/Matchers.h>
#include <mlir/Transforms/RegionUtils.h>

using namespace mlir;

namespace shardroute {

LogicalResult forEachFunction(ModuleOp module, function_ref<LogicalResult(func::FuncOp)> body) {
  for (func::FuncOp function : llvm::to_vector(module.getOps<func::FuncOp>())) {
    if (!function.getBody().hasOneBlock() || !isa<func::ReturnOp>(function.front().back()))
      return function.emitError() << "@" << function.getName() << " has "
                                  << counted(function.getBlocks().size(), "block")
                                  << ", but needs exactly one, which ends in a return";
    if (failed(body(function)))
      return failure();
  }
  return success();
}

FailureOr<MeshOp> requireMesh(func::FuncOp function) {
  FailureOr<MeshOp> mesh = meshOf(function);
  if (succeeded(mesh) && !*mesh)
    return function.emitError("the program has no mesh, but needs one; run shard-bind first");
  return mesh;
}

LogicalResult requireStaticMesh(MeshOp mesh) {
  if (ShapedType::isStaticShape(mesh.getSizes()))
    return success();
  return mesh.emitError() << "@" << mesh.getName()
                          << " has an axis of size ?, but needs a number; run shard-bind first";
}

LogicalResult requireStaticTypes(func::FuncOp function, StringRef earlierPass) {
  auto check = [&](ValueRange values) {
    for (Value value : values) {
      auto type = dyn_cast<ShapedType>(value.getType());
      if (type && !type.hasStaticShape()) {
        emitError(value.getLoc()) << "the type " << type << " is not static; run " << earlierPass
                                  << " first";
        return WalkResult::interrupt();
      }
    }
    return WalkResult::advance();
  };
  return failure(
      check(function.getArguments()).wasInterrupted() ||
      function.walk([&](Operation *op) { return check(op->getResults()); }).wasInterrupted());
}

LogicalResult requirePerRank(func::FuncOp function) {
  if (perRankMesh(function))
    return success();
  return function.emitError() << "@" << function.getName()
                              << " is on whole tensors; run shard-partition first";
}

LogicalResult requireWorkspace(func::FuncOp function) {
  if (function->hasAttr(attr::workspaceBytes) && function.getNumArguments() > 0)
    return success();
  return function.emitError() << "@" << function.getName()
                              << " has no workspace; run shard-plan-workspace first";
}

LogicalResult requireTensorSignature(func::FuncOp function, StringRef can) {
  for (Type type : llvm::concat<const Type>(function.getArgumentTypes(), function.getResultTypes()))
    if (!isa<RankedTensorType>(type))
      return function.emitError() << "the signature holds " << type << ", but only ranked tensors "
                                  << can;
  return success();
}

bool isPlainBuffer(Type type) {
  auto buffer = dyn_cast<MemRefType>(type);
  return buffer && countElements(buffer.getShape()).ok() && buffer.getLayout().isIdentity() &&
         !buffer.getMemorySpace() && buffer.getElementType().isIntOrIndexOrFloat();
}

func::FuncOp calleeOf(CallPerRankOp call) {
  return SymbolTable::lookupNearestSymbolFrom<func::FuncOp>(call, call.getCalleeAttr());
}

func::FuncOp preparerOf(func::FuncOp function) {
  auto name = function->getAttrOfType<FlatSymbolRefAttr>(attr::prepare);
  return name ? SymbolTable::lookupNearestSymbolFrom<func::FuncOp>(function, name) : nullptr;
}

func::FuncOp addPreparer(func::FuncOp function, TypeRange arguments) {
  auto preparer = func::FuncOp::create(function.getLoc(), (function.getName() + "_prepare").str(),
                                       FunctionType::get(function.getContext(), arguments, {}));
  preparer.addEntryBlock();
  if (FlatSymbolRefAttr mesh = perRankMesh(function))
    preparer->setAttr(attr::perRank, mesh);
  StringAttr name = SymbolTable(function->getParentOp()).insert(preparer, function->getIterator());
  function->setAttr(attr::prepare, FlatSymbolRefAttr::get(name));
  return preparer;
}

func::FuncOp backwardOf(func::FuncOp function) {
  for (func::FuncOp other : function->getBlock()->getOps<func::FuncOp>())
    if (other->getAttr(attr::forward) == FlatSymbolRefAttr::get(function.getSymNameAttr()))
      return other;
  return nullptr;
}

LogicalResult forEachEntry(ModuleOp module, function_ref<LogicalResult(func::FuncOp)> body) {
  DenseSet<Operation *> preparers;
  auto note = [&](func::FuncOp function) {
    preparers.insert(preparerOf(function));
    return success();
  };
  auto visit = [&](func::FuncOp function) {
    return preparers.contains(function) || function->hasAttr(attr::forward) ? success()
                                                                            : body(function);
  };
  return success(succeeded(forEachFunction(module, note)) &&
                 succeeded(forEachFunction(module, visit)));
}

llvm::SetVector<Value> capturesOf(Operation *op) {
  llvm::SetVector<Value> captures;
  getUsedValuesDefinedAbove(op->getRegions(), captures);
  return captures;
}

SmallVector<Value> inputsOf(Operation *op) {
  SmallVector<Value> inputs = op->getOperands();
  llvm::append_range(inputs, capturesOf(op));
  return inputs;
}

bool dividesIntegers(Operation *op) {
  return isa<arith::DivSIOp, arith::CeilDivSIOp, arith::FloorDivSIOp, arith::RemSIOp,
             arith::DivUIOp, arith::CeilDivUIOp, arith::RemUIOp>(op);
}

SmallVector<Value> influencedBy(OpOperand &use) {
  Operation *user = use.getOwner();
  SmallVector<Value> values;
  auto loop = dyn_cast<scf::ForOp>(user);
  if (isa<scf::YieldOp>(user)) {
    values.push_back(user->getParentOp()->getResult(use.getOperandNumber()));
    if (auto parent = dyn_cast<scf::ForOp>(user->getParentOp()))
      values.push_back(parent.getRegionIterArgs()[use.getOperandNumber()]);
  } else if (loop && loop.getTiedLoopResult(&use)) {
    values = {loop.getTiedLoopResult(&use), loop.getTiedLoopRegionIterArg(&use)};
  } else {
    llvm::append_range(values, user->getResults());
    if (loop)
      llvm::append_range(values, loop.getBody()->getArguments());
  }
  llvm::erase_if(values, [](Value value) { return isa<ShapedType>(value.getType()); });
  return values;
}

int64_t mostDimensions(TypeRange types) {
  int64_t most = -1;
  for (Type type : types)
    if (auto tensor = dyn_cast<RankedTensorType>(type))
      most = std::max(most, tensor.getRank());
  return most;
}

Type withElements(Type type, Type element) {
  auto shaped = dyn_cast<ShapedType>(type);
  return shaped ? shaped.clone(element) : element;
}

bool isConstantZero(Value value) {
  return matchPattern(value, m_Zero()) || matchPattern(value, m_AnyZeroFloat());
}

void replaceWithValue(Operation *op, Value value) {
  if (Type declared = op->getResult(0).getType(); value.getType() != declared) {
    OpBuilder builder(op);
    value = tensor::CastOp::create(builder, op->getLoc(), declared, value);
  }
  op->getResult(0).replaceAllUsesWith(value);
  op->erase();
}

Operation *returnOf(func::FuncOp function) { return function.front().getTerminator(); }

void updateFunctionType(func::FuncOp function) {
  function.setType(FunctionType::get(function.getContext(), function.front().getArgumentTypes(),
                                     returnOf(function)->getOperandTypes()));
}

FailureOr<bool> parseAccumulator(Operation *op, StringRef option) {
  if (option != "f64" && option != "f32")
    return emitError(op->getLoc()) << "unknown accumulator '" << option << "'; choose f64 or f32";
  return option == "f64";
}

void expandSplatConstants(func::FuncOp function) {
  function.walk([](arith::ConstantOp constant) {
    auto splat = dyn_cast<SplatElementsAttr>(constant.getValue());
    if (!splat || !isa<RankedTensorType>(constant.getType()))
      return;
    ImplicitLocOpBuilder builder(constant.getLoc(), constant);
    Value scalar = arith::ConstantOp::create(builder, splat.getSplatValue<TypedAttr>());
    Value empty = tensor::EmptyOp::create(builder, constant.getType(), ValueRange());
    constant.replaceAllUsesWith(linalg::FillOp::create(builder, scalar, empty).getResult(0));
    constant.erase();
  });
}

} // namespace shardroute
