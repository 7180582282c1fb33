#include "Totals.h"

#include "shardroute/Core/Errors.h"
#include "shardroute/Dialect/Resharding.h"

#include <llvm/Support/FormatVariadic.h>
#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/Dialect/SCF/IR/SCF.h>
#include <mlir/IR/TypeUtilities.h>
#include <mlir/Support/DebugStringHelper.h>

using namespace mlir;

namespace shardroute::jit {
namespace {

constexpr size_t movesShown = 3;

int64_t bytesOf(Value tensor) { return byteSize(cast<ShapedType>(tensor.getType())); }

int64_t bytesSent(TransferOpInterface op) {
  const ResolvedTransfer transfer = *resolveTransfer(op);
  const AxisInfo axis = *resolveAxis(op, op.getAxis());
  const int64_t own = *axis.coordinate, input = bytesOf(op.getInput());
  if (input == 0 || transfer.sourceRoot.value_or(own) != own)
    return 0;
  if (transfer.reduction && transfer.to)
    return input - bytesOf(op->getResult(0));
  if (transfer.reduction) {
    const int64_t block = defaultSizes(op.getInput().getType().getNumElements(), axis.size)[own];
    return input + (axis.size - 2) * block * elementBytes(op.getInput().getType());
  }
  if (!transfer.to)
    return input * (axis.size - 1);
  const int64_t extent = op.getInput().getType().getDimSize(transfer.to->dim);
  int64_t kept = transfer.to->sizes[own];
  if (transfer.from->dim == transfer.to->dim) {
    const Shape from = boundsOf(transfer.from->sizes), to = boundsOf(transfer.to->sizes);
    kept =
        std::max<int64_t>(std::min(from[own + 1], to[own + 1]) - std::max(from[own], to[own]), 0);
  }
  return input / extent * (extent - kept);
}

template <typename Op>
std::optional<int64_t> bytesOfSteps(Op op) {
  const runtime::ReshardSteps steps = stepsOf(op);
  if (steps.axes.empty())
    return std::nullopt;
  int64_t bytes = 0;
  for (const runtime::Block &block : steps.sends)
    bytes += block.bytes;
  return bytes;
}

/// The rows that an exchange of a route reads or writes.
int64_t bytesOfRows(Operation *op) {
  if (auto relay = dyn_cast<PeerRelayOp>(op)) {
    const RankedTensorType source = relay.getSource().getType();
    return relay.getSlots().getType().getNumElements() * product(source.getShape().drop_front()) *
           elementBytes(source);
  }
  if (isa<PushOp, PlannedPushOp, PeerAddOp, NodeAddOp>(op))
    return bytesOf(op->getOperands().back());
  int64_t bytes = 0;
  for (Value result : op->getResults())
    bytes += bytesOf(result);
  return bytes;
}

/// Both sides of a branch count, and a loop without a constant number of steps counts once.
double repeatsOf(Operation *op) {
  double repeats = 1;
  for (auto loop = op->getParentOfType<scf::ForOp>(); loop;
       loop = loop->getParentOfType<scf::ForOp>())
    if (const std::optional<APInt> trips = loop.getStaticTripCount())
      repeats *= trips->roundToDouble();
  return repeats;
}

std::string describe(Operation *op) {
  const auto file = op->getLoc()->findInstanceOf<FileLineColLoc>();
  return concat(file ? concat(file.getFilename().str(), ":", file.getLine(), ": ") : "",
                op->getName().stripDialect().str(), " of ",
                debugString(op->getOperand(0).getType()));
}

int64_t bytesOf(const TensorInfo &info) {
  return info.present ? product(info.shape) * ((info.dtype.bits + 7) / 8) : 0;
}

} // namespace

std::vector<Move> movesOf(ModuleOp module) {
  DenseSet<Attribute> preparers;
  for (func::FuncOp function : module.getOps<func::FuncOp>())
    if (auto name = function->getAttrOfType<FlatSymbolRefAttr>(attr::prepare))
      preparers.insert(name.getAttr());
  std::vector<Move> moves;
  module.walk([&](CollectiveOpInterface op) {
    if (preparers.contains(op->getParentOfType<func::FuncOp>().getSymNameAttr()))
      return;
    const bool isBound = !isa<TransferOpInterface, ReshardOp, HaloOp>(*op);
    const std::optional<int64_t> bytes = isBound               ? bytesOfRows(op)
                                         : isa<ReshardOp>(*op) ? bytesOfSteps(cast<ReshardOp>(*op))
                                         : isa<HaloOp>(*op)
                                             ? bytesOfSteps(cast<HaloOp>(*op))
                                             : bytesSent(cast<TransferOpInterface>(*op));
    const double repeats = repeatsOf(op);
    if (bytes)
      moves.push_back({describe(op), repeats * (isa<JaggedAllToAllOp>(*op) ? 2 : 1),
                       repeats * static_cast<double>(*bytes), isBound});
  });
  return moves;
}

std::string describeTotals(int rank, std::vector<Move> moves, const runtime::RankProgram &program) {
  Move all{};
  for (const Move &move : moves) {
    all.collectives += move.collectives;
    all.bytes += move.bytes;
    all.isBound |= move.isBound;
  }
  int64_t tensors = total(program.code->residualBytes) + total(program.code->stateBytes);
  for (const TensorInfo &info : llvm::concat<const TensorInfo>(program.arguments, program.results))
    tensors += info.donor >= 0 ? 0 : bytesOf(info);
  const int64_t workspace = program.code->workspaceBytes;

  auto amount = [](const Move &move) {
    return llvm::formatv("{0}{1:F0} bytes", move.isBound ? "up to " : "", move.bytes).str();
  };
  std::string text = llvm::formatv(
      "totals of a call on rank {0}: {1} sent in {2:F0} collective{3}; {4} bytes of memory at the "
      "peak, {5} of them workspace\n",
      rank, amount(all), all.collectives, all.collectives == 1 ? "" : "s", tensors + workspace,
      workspace);
  std::ranges::sort(moves, {},
                    [](const Move &move) { return std::pair(-move.bytes, StringRef(move.what)); });
  for (const Move &move : ArrayRef(moves).take_front(movesShown))
    text += concat("  ", move.what, ": ", amount(move), "\n");
  return text;
}

} // namespace shardroute::jit
