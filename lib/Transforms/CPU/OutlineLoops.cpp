#include "CPU/RowLoops.h"
#include "Support/Structured.h"

#include <llvm/ADT/StringMap.h>
#include <mlir/Dialect/LLVMIR/LLVMDialect.h>
#include <mlir/Dialect/MemRef/IR/MemRef.h>
#include <mlir/IR/IRMapping.h>

using namespace mlir;

namespace shardroute {

#define GEN_PASS_DEF_OUTLINELOOPSPASS
#include "shardroute/Transforms/Passes.h.inc"

namespace {

bool isScalarConstant(Value value) {
  return value.getDefiningOp<arith::ConstantOp>() && !isa<ShapedType>(value.getType());
}

/// Tiles that differ only in where they start then share their code.
void forgetOffsets(linalg::LinalgOp op) {
  auto isView = [](Type type) {
    auto buffer = dyn_cast<MemRefType>(type);
    return buffer && !buffer.getLayout().isIdentity();
  };
  if (llvm::none_of(op->getOperandTypes(), isView))
    return;
  ImplicitLocOpBuilder builder(op.getLoc(), op);
  DenseMap<Value, Value> opened;
  for (OpOperand &operand : op->getOpOperands()) {
    auto type = dyn_cast<MemRefType>(operand.get().getType());
    if (!type || !type.isStrided())
      continue;
    auto anywhere =
        builder.getAttr<StridedLayoutAttr>(ShapedType::kDynamic, type.getStridesAndOffset().first);
    const MemRefType open = MemRefType::Builder(type).setLayout(anywhere);
    Value &view = opened[operand.get()];
    if (!view)
      view = builder.createOrFold<memref::CastOp>(open, operand.get());
    operand.set(view);
  }
}

/// For each of `inputsOf(op)`, the first that shares an argument with it. The taps of a window read
/// one buffer. All else is passed by position, so that ops are equal whichever buffers they write.
SmallVector<size_t> firstMentions(Operation *op) {
  auto firsts = llvm::to_vector(llvm::seq(inputsOf(op).size()));
  if (auto structured = dyn_cast<linalg::LinalgOp>(op)) {
    const SmallVector<Value> read = structured.getDpsInputs();
    for (auto [first, input] : llvm::zip(firsts, read))
      first = llvm::find(read, input) - read.begin();
  }
  return firsts;
}

class Outliner {
public:
  explicit Outliner(ModuleOp module) : symbols(module) {}

  void outline(Operation *op) {
    SmallVector<Value> arguments;
    for (auto [number, input, first] : llvm::enumerate(inputsOf(op), firstMentions(op)))
      if (first == number && !isScalarConstant(input))
        arguments.push_back(input);
    OwningOpRef<func::FuncOp> function = functionFor(op, arguments);
    std::string text;
    llvm::raw_string_ostream stream(text);
    function->print(stream, OpPrintingFlags().assumeVerified().useLocalScope());
    func::FuncOp &callee = functionsByText[text];
    if (!callee) {
      callee = function.release();
      callee.setName("shardroute_loops_" + std::to_string(functionsByText.size()));
      symbols.insert(callee);
    }
    OpBuilder builder(op);
    func::CallOp::create(builder, op->getLoc(), callee, arguments);
    op->erase();
  }

private:
  static OwningOpRef<func::FuncOp> functionFor(Operation *op, ValueRange arguments) {
    ImplicitLocOpBuilder builder(op->getLoc(), op->getContext());
    auto function = func::FuncOp::create(op->getLoc(), "loops",
                                         builder.getFunctionType(arguments.getTypes(), {}));
    function.setPrivate();
    function->setAttr("passthrough", builder.getStrArrayAttr({"noinline"}));
    function->setAttr(linkageAttr, builder.getAttr<LLVM::LinkageAttr>(LLVM::Linkage::Internal));
    builder.setInsertionPointToEnd(function.addEntryBlock());

    SmallVector<Value> inputs = inputsOf(op);
    auto *next = function.args_begin();
    IRMapping values;
    for (auto [number, input, first] : llvm::enumerate(inputs, firstMentions(op))) {
      Value inside = inputs[first];
      if (first == number)
        inside = isScalarConstant(input) ? builder.clone(*input.getDefiningOp())->getResult(0)
                                         : Value(*next++);
      values.map(std::exchange(input, inside), inside);
    }
    builder.clone(*op, values)->setOperands(ArrayRef(inputs).take_front(op->getNumOperands()));
    func::ReturnOp::create(builder);
    return function;
  }

  SymbolTable symbols;
  llvm::StringMap<func::FuncOp> functionsByText;
};

struct OutlineLoopsPass : impl::OutlineLoopsPassBase<OutlineLoopsPass> {
  void runOnOperation() override {
    Outliner outliner(getOperation());
    for (func::FuncOp function : llvm::to_vector(getOperation().getOps<func::FuncOp>())) {
      if (isOutlined(function))
        continue;
      function.walk<WalkOrder::PreOrder>([&](Operation *op) {
        auto structured = dyn_cast<linalg::LinalgOp>(op);
        if (structured ? !structured.hasPureBufferSemantics() || structured.getNumLoops() == 0
                       : !op->hasAttr(rowLoopAttr))
          return WalkResult::advance();
        if (structured)
          forgetOffsets(structured);
        outliner.outline(op);
        return WalkResult::skip();
      });
    }
  }
};

} // namespace
} // namespace shardroute
