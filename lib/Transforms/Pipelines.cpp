#include "shardroute/Transforms/Passes.h"

#include "Intake/VerifySize.h"

#include <mlir/Pass/PassOptions.h>
#include <mlir/Pass/PassRegistry.h>
#include <mlir/Transforms/Passes.h>

using namespace mlir;

namespace shardroute {

void buildIntakePipeline(OpPassManager &manager) {
  manager.addPass(createVerifySizePass());
  manager.addPass(createKeepCalleePlacementsPass());
  manager.addPass(createInlinerPass({}, [](OpPassManager &) {}));
  manager.addPass(createSymbolDCEPass());
  manager.addPass(createVerifySupportedPass());
  manager.addPass(createCarryAsBitsPass());
  // Here too, because a size that depends on data is better told so than that it cannot be bound.
  manager.addPass(createVerifyStaticPass());
}

void buildSpmdPipeline(OpPassManager &manager, const BindPassOptions &bind,
                       const PartitionPassOptions &partition, const LowerIndexOpsPassOptions &lower,
                       bool vjp) {
  buildIntakePipeline(manager);
  manager.addPass(createBindPass(bind));
  if (vjp) {
    // A cotangent lies as its result does, and that must not depend on the gradients.
    manager.addPass(createPlaceResultsPass());
    manager.addPass(createVjpPass({lower.accumulator}));
  }
  manager.addPass(createPartitionPass(partition));
  // Equal indices become one value here, and those of loops may turn out to be invariant.
  manager.addPass(createShareRoutesPass());
  manager.addPass(createLowerIndexOpsPass(lower));
  manager.addPass(createShareRoutesPass());
  manager.addPass(createVerifyStaticPass());
}

void buildSpecializePipeline(OpPassManager &manager, const SpecializePassOptions &specialize,
                             const std::string &accumulator, bool splitBackward,
                             bool sparesMemory) {
  manager.addPass(createHoistInvariantsPass());
  if (splitBackward)
    manager.addPass(createSplitBackwardPass());
  manager.addPass(createRelayRowsPass());
  if (!sparesMemory)
    manager.addPass(createCombineCollectivesPass());
  manager.addPass(createSpecializePass(specialize));
  manager.addPass(createVerifyBoundsPass());
  manager.addPass(createLowerIndexOpsPass({.accumulator = accumulator}));
  manager.addPass(createShareRoutesPass());
}

void buildFusionPipeline(OpPassManager &manager, DLDeviceType device, bool sparesMemory) {
  manager.addPass(createWidenSumsPass());
  manager.addPass(createCallProductsPass({deviceOption(device), sparesMemory}));
  manager.addPass(createFusePass());
  manager.addPass(createReuseTensorsPass());
  manager.addPass(createOverlapHalosPass());
  if (!sparesMemory)
    manager.addPass(createOverlapCollectivesPass());
}

void buildMemoryPipeline(OpPassManager &manager, DLDeviceType device) {
  manager.addPass(createBufferizePass());
  manager.addPass(createDefineDivisionPass());
  if (device == kDLCPU) {
    manager.addPass(createTileGathersPass());
    return manager.addPass(createPlanWorkspacePass());
  }
  manager.addPass(createMapToThreadsPass());
  manager.addPass(createPlanWorkspacePass());
  manager.addPass(createOutlineKernelsPass());
  manager.addPass(createPlaceOnDevicePass());
}

void buildVectorPipeline(OpPassManager &manager, const std::string &isa) {
  manager.addPass(createOutlineLoopsPass());
  manager.addPass(createVectorizePass());
  if (!isa.empty())
    manager.addPass(createCallVectorMathPass({isa}));
}

const char *deviceOption(DLDeviceType device) { return device == kDLCUDA ? "cuda" : "cpu"; }

namespace {

#define GEN_PASS_REGISTRATION
#include "shardroute/Transforms/Passes.h.inc"

template <typename Derived>
struct SharedOptions : PassPipelineOptions<Derived> {
  mlir::detail::PassOptions::ListOption<std::string> shapes{
      *this, "shapes", llvm::cl::desc("Each argument's shape, as in 10x3 or scalar")};
  mlir::detail::PassOptions::Option<std::string> accumulator{
      *this, "accumulator", llvm::cl::desc("f64 or f32: how f32 is summed"), llvm::cl::init("f64")};
};

struct SpmdOptions : SharedOptions<SpmdOptions> {
  Option<int64_t> ranks{*this, "ranks",
                        llvm::cl::desc("The number of ranks; 0 takes it from the mesh")};
  Option<std::string> strategy{*this, "strategy", llvm::cl::desc("How rows travel"),
                               llvm::cl::init("auto")};
  Option<bool> vjp{*this, "vjp", llvm::cl::desc("Take cotangents, and give gradients too")};
  Option<bool> noImplicitGather{
      *this, "no-implicit-gather",
      llvm::cl::desc("Refuse to assemble a tensor for an op that cannot be cut")};
  Option<bool> explain{*this, "explain", llvm::cl::desc("Emit a remark for each decision")};
  Option<std::string> backend{*this, "backend", llvm::cl::desc("Where the program will run"),
                              llvm::cl::init("threads")};
  Option<double> capacityFactor{*this, "capacity-factor", llvm::cl::desc("Shrinks each bucket")};
  Option<int64_t> workspaceLimit{*this, "workspace-limit",
                                 llvm::cl::desc("The bytes that auto may use"), llvm::cl::init(-1)};
  Option<int64_t> ranksPerNode{
      *this, "ranks-per-node",
      llvm::cl::desc("Every so many ranks are a node; 0 is 8 GPUs, or all CPUs")};
};

struct RankOptions : SharedOptions<RankOptions> {
  Option<int64_t> rank{*this, "rank", llvm::cl::desc("The rank")};
};

void addSpmdPipeline(OpPassManager &manager, const SpmdOptions &options) {
  buildSpmdPipeline(manager, {options.ranks, llvm::to_vector(options.shapes)},
                    {options.explain, options.noImplicitGather},
                    {options.strategy, options.accumulator, options.explain, options.backend,
                     options.capacityFactor, options.workspaceLimit, "", options.ranksPerNode},
                    options.vjp);
}

template <DLDeviceType Device>
void addRankPipeline(OpPassManager &manager, const RankOptions &options) {
  buildSpecializePipeline(manager, {options.rank, llvm::to_vector(options.shapes)},
                          options.accumulator);
  manager.addPass(createLowerToCallsPass({deviceOption(Device)}));
  buildFusionPipeline(manager, Device);
  buildMemoryPipeline(manager, Device);
  if (Device == kDLCPU)
    buildVectorPipeline(manager, "");
  manager.addPass(createLowerToLLVMPass());
}

} // namespace

void registerPassesAndPipelines() {
  registerShardRoutePasses();
  static const PassPipelineRegistration<SpmdOptions> spmd(
      "shard-spmd-pipeline", "Lowers a program to one function for all ranks", addSpmdPipeline);
  static const PassPipelineRegistration<RankOptions> cpu(
      "shard-cpu-pipeline", "Lowers that function to LLVM for one rank on the CPU",
      addRankPipeline<kDLCPU>);
  static const PassPipelineRegistration<RankOptions> cuda(
      "shard-cuda-pipeline", "Lowers that function to LLVM for one rank on a GPU",
      addRankPipeline<kDLCUDA>);
}

} // namespace shardroute
