#include "Gradients/Pullback.h"

#include "Support/IndexingMaps.h"

#include <mlir/Transforms/RegionUtils.h>

using namespace mlir;

namespace shardroute::gradients {

RuleTable::RuleTable() {
  addBagRules(*this);
  addControlRules(*this);
  addElementwiseRules(*this);
  addLinalgRules(*this);
  // Routed ops are index ops too, and the first rule that matches counts.
  addPerRankRules(*this);
  addShardRules(*this);
  addTensorRules(*this);
}

const RuleTable::Rule *RuleTable::find(Operation *op) const {
  auto found = llvm::find_if(entries, [&](const Entry &entry) { return entry.matches(op); });
  return found == entries.end() ? nullptr : &found->rule;
}

Pullback::Pullback(ImplicitLocOpBuilder &builder, SmallVector<Operation *> ops, ValueRange sources)
    : builder(builder), ops(std::move(ops)), active(llvm::from_range, sources) {
  for (Operation *op : this->ops) {
    bool depends = false;
    auto structured = dyn_cast<linalg::LinalgOp>(op);
    for (OpOperand &operand : op->getOpOperands())
      depends |= wants(operand.get()) &&
                 (!structured || structured.payloadUsesValueFromOperand(&operand) ||
                  isPartlyWritten(structured, operand));
    visitUsedValuesDefinedAbove(op->getRegions(),
                                [&](OpOperand *use) { depends |= wants(use->get()); });
    if (depends)
      active.insert_range(llvm::make_filter_range(op->getResults(), holdsFloats));
  }
}

Value Pullback::cotangentOrZeros(Value primal) {
  Value sum = cotangentOf(primal);
  return sum ? sum : constantOf(builder, primal.getType(), 0);
}

void Pullback::add(Value primal, Value term) {
  if (!term || !wants(primal))
    return;
  Value &sum = cotangents[primal];
  sum = sum ? arith::AddFOp::create(builder, sum, term) : term;
}

void Pullback::retire(Operation *op) {
  op->dropAllReferences();
  op->remove();
  retired.emplace_back(op);
}

LogicalResult Pullback::run() {
  static const RuleTable rules;
  for (Operation *op : llvm::reverse(ops)) {
    if (llvm::none_of(op->getResults(), [&](Value result) { return cotangents.contains(result); }))
      continue;
    const RuleTable::Rule *rule = rules.find(op);
    if (!rule)
      return op->emitError() << op->getName() << " has no gradient rule, but lies between a float "
                             << "argument and a float result";
    builder.setLoc(op->getLoc());
    if (failed((*rule)(op, *this)))
      return failure();
  }
  return success();
}

void eraseUnused(ArrayRef<Operation *> ops) {
  for (Operation *op : llvm::reverse(ops))
    if (op->use_empty())
      op->erase();
}

SmallVector<Operation *> opsFrom(Block &block, size_t first) {
  return llvm::to_vector(
      llvm::make_pointer_range(llvm::drop_begin(block.without_terminator(), first)));
}

} // namespace shardroute::gradients
