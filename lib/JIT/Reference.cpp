#include "shardroute/JIT/Reference.h"

#include "Binding.h"
#include "NativeCode.h"
#include "shardroute/Core/Errors.h"
#include "shardroute/Transforms/Passes.h"

#include <mlir/Dialect/Linalg/IR/Linalg.h>
#include <mlir/IR/TypeUtilities.h>

namespace shardroute::jit {
namespace {

/// In f64, so that no overflow or rounding within the compiler's own softmax recurs here.
void widenSoftmax(mlir::linalg::SoftmaxOp op) {
  using namespace mlir;
  ImplicitLocOpBuilder builder(op.getLoc(), op);
  const Type narrow = op->getResult(0).getType();
  if (getElementTypeOrSelf(narrow).isF64())
    return;
  for (OpOperand &operand : op->getOpOperands()) {
    auto type = cast<ShapedType>(operand.get().getType());
    operand.set(arith::ExtFOp::create(builder, type.clone(builder.getF64Type()), operand.get()));
  }
  Value shares = op->getResult(0);
  shares.setType(op.getOutput().getType());
  builder.setInsertionPointAfter(op);
  auto narrowed = arith::TruncFOp::create(builder, narrow, shares);
  shares.replaceAllUsesExcept(narrowed, narrowed);
}

} // namespace

Result<Executable> compileReference(const World &single, const Program &program, int ranks,
                                    std::span<const Shape> wholeShapes,
                                    const CompileOptions &options) {
  Session session;
  std::string entry = program.impl().entry;
  SHARDROUTE_TRY_VALUE(module, session.parse(program.impl().text, program.impl().name, entry));
  BindPassOptions bind{.ranks = ranks};
  for (const Shape &shape : wholeShapes)
    bind.shapes.push_back(shapeOption(shape));
  SHARDROUTE_TRY(session.run(*module, buildIntakePipeline));
  module->walk(widenSoftmax);
  SHARDROUTE_TRY(session.run(*module, [&](mlir::OpPassManager &manager) {
    manager.addPass(createBindPass(bind));
    if (options.gradients != Gradients::None)
      manager.addPass(createVjpPass({nameOf(options.accumulator)}));
    manager.addPass(createUnshardPass({nameOf(options.accumulator)}));
    manager.addPass(createLowerToCallsPass());
    // One by one in f32, a long sum would be less accurate than the one that it is to judge.
    manager.addPass(createWidenSumsPass({"f64"}));
  }));

  auto reference = std::make_shared<runtime::RankProgram>();
  auto function = module->lookupSymbol<mlir::func::FuncOp>(entry);
  std::ranges::transform(function.getArgumentTypes(), std::back_inserter(reference->arguments),
                         tensorInfoOf);
  std::ranges::transform(function.getResultTypes(), std::back_inserter(reference->results),
                         tensorInfoOf);
  for (auto [infos, declared] : {std::pair(&reference->arguments, &program.impl().arguments),
                                 {&reference->results, &program.impl().results}})
    for (auto [info, parameter] : llvm::zip(*infos, *declared))
      info.dtype = toDLPack(parameter.type);
  SHARDROUTE_TRY_VALUE(native, lowerToLLVM(session, *module, entry, {.plain = true}));
  SHARDROUTE_TRY(loadIntoProcess(*module, native));
  reference->code = std::make_shared<runtime::Code>(std::move(native.code));
  return Executable(single, std::move(reference));
}

} // namespace shardroute::jit
