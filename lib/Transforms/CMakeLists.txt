add_tablegen(ShardRouteTransformsGen Transforms/Passes.td
  "Passes.h.inc -gen-pass-decls -name=ShardRoute"
  "passes.md -gen-pass-doc")

add_compiler_library(ShardRouteTransforms
  Memory/AliasSets.cpp
  Intake/Bind.cpp
  Memory/Bufferize.cpp
  Intake/Decompositions.cpp
  LLVM/DefineDivision.cpp
  Support/Dependence.cpp
  Intake/EmptyTensors.cpp
  LLVM/ExpandArithmetic.cpp
  Specialize/HoistInvariants.cpp
  Support/IndexingMaps.cpp
  Routing/Invariance.cpp
  Intake/KeepCalleePlacements.cpp
  Routing/LowerIndexOps.cpp
  Calls/LowerToCalls.cpp
  LLVM/LowerToLLVM.cpp
  Intake/Misfits.cpp
  Calls/OverlapHalos.cpp
  Partition/Partition.cpp
  Pipelines.cpp
  GPU/PlaceOnDevice.cpp
  Partition/PlaceResults.cpp
  Memory/PlanWorkspace.cpp
  Intake/RefineShapes.cpp
  Registration.cpp
  Specialize/RelayRows.cpp
  Routing/ShareRoutes.cpp
  Specialize/Specialize.cpp
  Specialize/SplitBackward.cpp
  Intake/StaticSlices.cpp
  Support/Support.cpp
  Reference/Unshard.cpp
  Reference/UnshardBags.cpp
  Specialize/VerifyBounds.cpp
  Intake/VerifySize.cpp
  Intake/VerifyStatic.cpp
  Intake/VerifySupported.cpp
  Gradients/Vjp.cpp
  Support/Windows.cpp
  Calls/BagCalls.cpp
  Memory/CallBufferization.cpp
  Calls/CallSelection.cpp
  Calls/KernelCalls.cpp
  Calls/RouteCalls.cpp
  Calls/CallProducts.cpp
  CPU/CallVectorMath.cpp
  Fusion/CounterTests.cpp
  Fusion/Fuse.cpp
  Fusion/FusionChoice.cpp
  CPU/Lanes.cpp
  CPU/LoopNest.cpp
  CPU/OutlineLoops.cpp
  Fusion/Pointwise.cpp
  Fusion/ReuseTensors.cpp
  CPU/RowLoops.cpp
  Support/Structured.cpp
  CPU/TileGathers.cpp
  CPU/Vectorize.cpp
  Fusion/WidenSums.cpp
  Gradients/BagRules.cpp
  Gradients/ElementwiseRules.cpp
  Gradients/LinalgRules.cpp
  Gradients/AdjointLoops.cpp
  Gradients/Pullback.cpp
  Gradients/ShardRules.cpp
  Gradients/TensorRules.cpp
  Gradients/Term.cpp
  Gradients/WindowSums.cpp
  GPU/Builders.cpp
  GPU/LowerToNVVM.cpp
  GPU/MapToThreads.cpp
  GPU/OutlineKernels.cpp
  GPU/Ptx.cpp
  GPU/Scalars.cpp
  GPU/Stage.cpp
  GPU/ThreadMapping.cpp
  Partition/Rules/BagRule.cpp
  Partition/Rules/ComputeRule.cpp
  Partition/Explanation.cpp
  Partition/Rules/ExposeRules.cpp
  Partition/FlowGraph.cpp
  Partition/Grid.cpp
  Partition/Rules/IndexRule.cpp
  Partition/Rules/Linearity.cpp
  Partition/Moves.cpp
  Partition/PartBuilder.cpp
  Partition/ShardingSearch.cpp
  Partition/Propagation.cpp
  Partition/Redistribution.cpp
  Partition/Renumber.cpp
  Partition/Roles.cpp
  Partition/Rules/Rule.cpp
  Partition/Rules/ShapeRule.cpp
  Partition/Rules/Stencil.cpp
  Partition/Rules/Tiles.cpp
  Routing/Strategies/AllGather.cpp
  Routing/CostModel.cpp
  Routing/Bags.cpp
  Routing/Strategies/Bucketed.cpp
  Routing/Choice.cpp
  Routing/Strategies/Direct.cpp
  Routing/Strategies/Local.cpp
  Routing/Strategies/Padded.cpp
  Routing/Strategies/Planned.cpp
  Routing/Strategies/Strategy.cpp)
target_include_directories(ShardRouteTransforms PRIVATE .)
target_link_libraries(ShardRouteTransforms PUBLIC ShardRouteDialect)
add_dependencies(ShardRouteTransforms ShardRouteTransformsGen)

set(toolkit /usr/local/cuda)
if(CUDAToolkit_FOUND)
  cmake_path(GET CUDAToolkit_BIN_DIR PARENT_PATH toolkit)
endif()
set_source_files_properties(GPU/Ptx.cpp PROPERTIES
  COMPILE_DEFINITIONS SHARDROUTE_CUDA_TOOLKIT="${toolkit}")
