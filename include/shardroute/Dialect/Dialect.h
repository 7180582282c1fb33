// The `shard` dialect: its attributes, interfaces and ops.
#pragma once

#include "shardroute/Core/Layout.h"
#include "shardroute/Dialect/Callees.h"
#include "shardroute/Dialect/Transfer.h"

#include <mlir/Bytecode/BytecodeOpInterface.h>
#include <mlir/IR/BuiltinOps.h>
#include <mlir/IR/Dialect.h>
#include <mlir/IR/OpImplementation.h>
#include <mlir/IR/SymbolTable.h>
#include <mlir/Interfaces/InferTypeOpInterface.h>
#include <mlir/Interfaces/SideEffectInterfaces.h>

#include "shardroute/Dialect/Enums.h.inc"

namespace shardroute {

llvm::hash_code hash_value(const Sharding &sharding); // NOLINT: LLVM looks for this name.

/// The state of the runtime: the order of collectives, and the status word.
struct RuntimeResource : mlir::SideEffects::Resource::Base<RuntimeResource> {
  llvm::StringRef getName() final { return "shard.runtime"; }
};

/// Checks a `ShapedOpInterface` op's result types against those that it infers.
llvm::LogicalResult verifyInferredTypes(mlir::Operation *op);

/// Of a lowered op that writes rows. It is the sum, unless the attribute `shard.combiner` names
/// another.
CombinerKind statedCombiner(mlir::Operation *op);
void stateCombiner(mlir::Operation *op, CombinerKind combiner);

namespace trait {

/// The op's table is cut between ranks, so it stands for collectives that are still to be chosen.
template <typename Op>
class Routed : public mlir::OpTrait::TraitBase<Op, Routed> {};

/// The op reads other ranks' memory in place, so its plan must lie where they can read it.
template <typename Op>
class ReadsPeers : public mlir::OpTrait::TraitBase<Op, ReadsPeers> {};

// These two answer for `IndexOpInterface` and `PoolingOpInterface`.

template <typename Op>
struct ReadsRows : mlir::OpTrait::TraitBase<Op, ReadsRows> {
  mlir::Value getUpdates() { return {}; }
  std::optional<CombinerKind> getCombiner() { return std::nullopt; }
};

template <typename Op>
struct AddsRows : mlir::OpTrait::TraitBase<Op, AddsRows> {
  mlir::Value getUpdates() { return static_cast<Op *>(this)->getAddends(); }
  std::optional<CombinerKind> getCombiner() { return statedCombiner(this->getOperation()); }
};

/// The op works on each line along its `dim` by itself, so every other dimension may be cut.
template <typename Op>
class AlongDim : public mlir::OpTrait::TraitBase<Op, AlongDim> {};

/// See `IndexOpInterface::isPerElement`.
template <typename Op>
class PerElement : public mlir::OpTrait::TraitBase<Op, PerElement> {};

/// The op names its attributes that are per-rank tables.
template <typename Op>
class RankTables : public mlir::OpTrait::TraitBase<Op, RankTables> {};

} // namespace trait

} // namespace shardroute

#include "shardroute/Dialect/Dialect.h.inc"

#define GET_ATTRDEF_CLASSES
#include "shardroute/Dialect/Attributes.h.inc"

#include "shardroute/Dialect/Interfaces.h.inc"

#define GET_OP_CLASSES
#include "shardroute/Dialect/Ops.h.inc"

/// The names of the attributes that the dialect puts on other dialects' ops.
namespace shardroute::attr {

inline constexpr llvm::StringLiteral sharding = "shard.sharding";
inline constexpr llvm::StringLiteral invariant = "shard.invariant";
inline constexpr llvm::StringLiteral donate = "shard.donate";
inline constexpr llvm::StringLiteral noGradient = "shard.no_gradient";
inline constexpr llvm::StringLiteral noWrap = "shard.no_wrap";
inline constexpr llvm::StringLiteral perRank = "shard.per_rank";
inline constexpr llvm::StringLiteral wholeShape = "shard.whole_shape";

// These pass between the stages of lowering; Passes.td says which pass leaves which.
inline constexpr llvm::StringLiteral elementType = "shard.element_type";
inline constexpr llvm::StringLiteral prepare = "shard.prepare";
inline constexpr llvm::StringLiteral state = "shard.state";
inline constexpr llvm::StringLiteral adjointOf = "shard.adjoint_of";
inline constexpr llvm::StringLiteral forward = "shard.forward";
inline constexpr llvm::StringLiteral residual = "shard.residual";
inline constexpr llvm::StringLiteral rank = "shard.rank";
inline constexpr llvm::StringLiteral sites = "shard.sites";
/// On a module: the most memory that its planned routes can turn out to need.
inline constexpr llvm::StringLiteral plannedBytes = "shard.planned_bytes";
/// On such a module: the window that its calls need, and the memory that they keep cleared.
inline constexpr llvm::StringLiteral windowBytes = "shard.window_bytes";
inline constexpr llvm::StringLiteral clearedBytes = "shard.cleared_bytes";
/// On a module: the axes that its calls run along, and the whole type and both shardings of each
/// of its reshards.
inline constexpr llvm::StringLiteral groups = "shard.groups";
inline constexpr llvm::StringLiteral reshards = "shard.reshards";
inline constexpr llvm::StringLiteral donors = "shard.donors";
inline constexpr llvm::StringLiteral workspaceBytes = "shard.workspace_bytes";

} // namespace shardroute::attr
