#include "Partition/Explanation.h"

#include "shardroute/Core/Errors.h"

#include <llvm/ADT/StringExtras.h>

#include <cmath>
#include <set>

using namespace mlir;

namespace shardroute {
namespace {

std::string nameOfSource(const FlowNode &node, unsigned source) {
  if (source >= node.operands.size())
    return "what a later use needs";
  if (isa<scf::ForOp>(node.anchor.getDefiningOp()))
    return source == 0 ? "its initial value" : "what the body yields";
  if (isa<scf::IfOp>(node.anchor.getDefiningOp()))
    return source == 0 ? "the first branch" : "the second branch";
  return concat("operand ", source);
}

/// The metadata of a remark on a tensor.
void attach(InFlightDiagnostic remark, StringRef name, Type type, ShardingAttr sharding) {
  remark.getUnderlyingDiagnostic()->getMetadata().append(
      {DiagnosticArgument(name), DiagnosticArgument(type), DiagnosticArgument(sharding)});
}

} // namespace

void Explanation::placed(Location loc, const Twine &what, Type type, ShardingAttr sharding,
                         const Twine &reason) const {
  if (remarks)
    emitRemark(loc) << what << ": " << type << " is " << grid.describe(sharding) << ", " << reason;
}

void Explanation::computed(Operation *op, Type type, ShardingAttr sharding,
                           const Twine &reason) const {
  const StringRef name = op->getName().getStringRef();
  if (remarks)
    attach(emitRemark(op->getLoc())
               << name << ": " << type << " is " << grid.describe(sharding) << ", " << reason,
           name, type, sharding);
}

void Explanation::planned(const FlowNode &node) const {
  if (!remarks)
    return;
  llvm::SetVector<std::string, std::vector<std::string>, std::set<std::string>> sources;
  for (unsigned source : node.plan.sources)
    sources.insert(nameOfSource(node, source));
  auto isReplicated = [&](const FlowTensor *tensor) {
    return !tensor || tensor->made == grid.replicated();
  };
  const std::string reason = node.isFromWave ? "since that saves bytes together with its neighbours"
                             : !sources.empty() ? "from " + llvm::join(sources, " and ")
                             : llvm::all_of(node.operands, isReplicated)
                                 ? "like its operands"
                                 : "since no cut would move fewer bytes";
  Operation *op = node.anchor.getDefiningOp();
  const size_t shown = isa<scf::ForOp>(op) ? 1 : node.results.size();
  for (const FlowTensor *result : ArrayRef(node.results).take_front(shown))
    computed(op, result->type, result->made, reason);
}

void Explanation::moved(Location loc, Type type, ShardingAttr from, ShardingAttr to,
                        double bytes) const {
  if (remarks)
    attach(emitRemark(loc) << type << " moves from " << grid.describe(from) << " to "
                           << grid.describe(to) << ", because it is needed so here: up to "
                           << std::llround(bytes) << " bytes reach a rank",
           "redistributed", type, to);
}

void Explanation::gathered(Operation *op, const FlowTensor &tensor, ShardingAttr need,
                           const Twine &reason) {
  InFlightDiagnostic report = refusesGathers ? emitError(op->getLoc()) : emitWarning(op->getLoc());
  report << op->getName() << " " << reason << ", so each rank assembles "
         << std::llround(grid.mostBytes(tensor.type, need)) << " bytes of " << tensor.type
         << ", which is " << grid.describe(tensor.natural);
  if (refusesGathers)
    report << "; implicit gathers are refused, so ask for this one with shard.redistribute";
  refused |= refusesGathers;
}

void Explanation::neededWhole(Operation *op, const FlowTensor &tensor, StringRef reason) {
  if (grid.resolved(tensor.natural, tensor.type) != grid.replicated() &&
      tensor.type.getNumElements() > 1)
    gathered(op, tensor, grid.replicated(), reason);
}

void Explanation::reviewOperands(const FlowNode &node) {
  for (auto [tensor, described, need] :
       llvm::zip_equal(node.operands, node.rule.operands, node.plan.operands)) {
    if (!tensor || tensor->type.getNumElements() == 0)
      continue;
    for (auto [had, gets] :
         llvm::zip_equal(tensor->natural.getValue().placements, need.getValue().placements)) {
      if (had.isCut() && gets.isReplicate() && !node.rule.canCut(described.dims[had.dim]) &&
          tensor->type.getDimSize(had.dim) > 1) {
        gathered(node.anchor.getDefiningOp(), *tensor, need,
                 "has no sharding rule for a cut of dimension " + Twine(had.dim));
        break;
      }
    }
  }
}

} // namespace shardroute
