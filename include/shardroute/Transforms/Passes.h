// The passes, which Passes.td describes, and the pipelines made of them.
#pragma once

#include <dlpack/dlpack.h>
#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/IR/DialectRegistry.h>
#include <mlir/Pass/Pass.h>
#include <mlir/Pass/PassManager.h>

#include <string>

namespace shardroute {

namespace runtime {
enum class Sharing : uint8_t;
} // namespace runtime

#define GEN_PASS_DECL
#include "shardroute/Transforms/Passes.h.inc"

/// Inlines calls, and refuses a program that could not be compiled for any shapes.
void buildIntakePipeline(mlir::OpPassManager &manager);
/// From a program as it is written to one function for all ranks.
void buildSpmdPipeline(mlir::OpPassManager &manager, const BindPassOptions &bind,
                       const PartitionPassOptions &partition, const LowerIndexOpsPassOptions &lower,
                       bool vjp);
/// From there to the functions of one rank, with kernels and collectives on static types. With
/// `sparesMemory`, this and the next leave out what trades memory for time.
void buildSpecializePipeline(mlir::OpPassManager &manager, const SpecializePassOptions &specialize,
                             const std::string &accumulator, bool splitBackward = false,
                             bool sparesMemory = false);
/// From calls and structured ops on tensors to fewer and larger ones.
void buildFusionPipeline(mlir::OpPassManager &manager, DLDeviceType device,
                         bool sparesMemory = false);
/// From calls on tensors to functions on buffers that allocate nothing.
void buildMemoryPipeline(mlir::OpPassManager &manager, DLDeviceType device);

/// From structured ops on buffers to vector code for the CPU. `isa` is that of
/// `shard-call-vector-math`, or empty for libm's scalar functions.
void buildVectorPipeline(mlir::OpPassManager &manager, const std::string &isa);

/// The function that `shard-split-backward` has split from this one, or null.
mlir::func::FuncOp backwardOf(mlir::func::FuncOp function);

/// A device as the `device` option spells it.
const char *deviceOption(DLDeviceType device);
/// A world as the `backend` option spells it. `sharedTensors` is that of `CompileOptions`.
const char *backendOption(DLDeviceType device, runtime::Sharing sharing, bool sharedTensors,
                          bool hasWindows);

/// What zero stands for in the option `ranks-per-node`.
int64_t defaultRanksPerNode(DLDeviceType device);
/// Every strategy, in the order in which to try them as the `fallback` option.
llvm::SmallVector<std::string> fallbackOptions();

/// Prefixes the name of a function that has been lowered to LLVM.
inline constexpr llvm::StringLiteral entryPrefix = "shardroute_entry_";

/// Adds the dialects that programs use and are lowered through. MLIR's `registerAllDialects`
/// cannot serve, because it has a dialect named `shard` too.
void registerDialects(mlir::DialectRegistry &registry);
/// Makes the passes and pipelines known by name.
void registerPassesAndPipelines();

} // namespace shardroute
