// Which function of the runtime stands for an op, and with which parameters.
#pragma once

#include "Calls/Calls.h"

#include "shardroute/Runtime/Plan/Calls.h"

#include <llvm/ADT/SetVector.h>

namespace shardroute {

/// It takes the op's operands, its results, and then scratch memory if it has any. One that writes
/// its first operand gives that as its result.
struct Call {
  BoundCallee function;
  std::optional<int64_t> scratchBytes;
  /// An op that the call does too, and whose operands it takes instead.
  mlir::Operation *fusedProducer = nullptr;
  /// A function that the preparer must call with the op's planned places.
  std::optional<BoundCallee> reserver;
  /// This rank does not read the first operand.
  bool ignoresInput = false;
  int64_t group = 0;
  /// The numbers of the operands that it takes, if not simply all.
  llvm::SmallVector<unsigned> operands{};
};

/// What the calls of one module share.
struct CallTarget {
  /// Numbers the op's place in the program, at which faults are reported.
  int64_t addSite(mlir::Operation *op);
  int64_t numberOf(PlanOp plan) { return plans.try_emplace(plan, plans.size()).first->second; }
  /// The `group` of the op's call.
  int64_t groupOf(mlir::Operation *op);
  /// For what `describeReshard` gives.
  int64_t numberOf(mlir::ArrayAttr reshard);

  DLDeviceType device;
  std::vector<std::string> sites;
  llvm::DenseMap<mlir::Operation *, int64_t> plans{};
  /// For each plan on a GPU, the `alignedRows` that suit all of its ops.
  llvm::DenseMap<mlir::Operation *, int64_t> grains{};
  /// The most that planned routes can keep, and the most scratch memory that they can share.
  int64_t plannedBytes = 0, plannedScratchBytes = 0;
  /// As in `runtime::Code`.
  int64_t windowBytes = 0, clearedBytes = 0;
  llvm::SetVector<mlir::Attribute> groups{}, reshards{};
};

runtime::Slab slabOf(mlir::ShapedType type, int64_t dim);

/// For an op with an index, `rows` and `ignore`.
template <typename Op>
runtime::RouteParams routeParamsOf(Op op, mlir::Value slots) {
  mlir::RankedTensorType index = op.getIndex().getType();
  return {.count = index.getNumElements(),
          .indexBytes = elementBytes(index),
          .slotBytes = elementBytes(slots.getType()),
          .extent = total(op.getRows()),
          .hasIgnore = op.getIgnore().has_value(),
          .ignore = op.getIgnore().value_or(0)};
}

/// The bits of the constant that all of a tensor is filled with, if it is. A sum into such a tensor
/// writes it once, and needs no fill.
std::optional<int64_t> freshBitsOf(mlir::Value tensor);

runtime::AccumulateParams sumParamsOf(mlir::Operation *op, int64_t dim, int64_t count,
                                      int64_t slotBytes, bool widenF32);

/// Must see each op before any call is selected.
void noteGrain(mlir::Operation *op, CallTarget &target);

/// For the ops of RouteOps.td, and `jagged_all_to_all`.
std::optional<Call> selectRouteCall(mlir::Operation *op, CallTarget &target);
/// For the ops of BagOps.td.
std::optional<Call> selectBagCall(mlir::Operation *op, CallTarget &target);
/// For the other kernels and collectives.
std::optional<Call> selectKernelCall(mlir::Operation *op, CallTarget &target);
/// Whether the op has no call of its own, because that of its only user does its work.
bool fusesIntoExchange(mlir::Operation *op);

} // namespace shardroute
