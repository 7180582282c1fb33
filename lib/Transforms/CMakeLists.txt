add_tablegen(ShardRouteTransformsGen Transforms/Passes.td
  "Passes.h.inc -gen-pass-decls -name=ShardRoute"
  "passes.md -gen-pass-doc")

add_compiler_library(ShardRouteTransforms
  AliasSets.cpp
  Bind.cpp
  Bufferize.cpp
  Decompositions.cpp
  DefineDivision.cpp
  Dependence.cpp
  EmptyTensors.cpp
  ExpandArithmetic.cpp
  HoistInvariants.cpp
  IndexingMaps.cpp
  Invariance.cpp
  KeepCalleePlacements.cpp
  LowerIndexOps.cpp
  LowerToCalls.cpp
  LowerToLLVM.cpp
  Misfits.cpp
  OverlapHalos.cpp
  Partition.cpp
  Pipelines.cpp
  PlaceOnDevice.cpp
  PlaceResults.cpp
  PlanWorkspace.cpp
  RefineShapes.cpp
  Registration.cpp
  RelayRows.cpp
  ShareRoutes.cpp
  Specialize.cpp
  SplitBackward.cpp
  StaticSlices.cpp
  Support.cpp
  Unshard.cpp
  UnshardBags.cpp
  VerifyBounds.cpp
  VerifySize.cpp
  VerifyStatic.cpp
  VerifySupported.cpp
  Vjp.cpp
  Windows.cpp
  Calls/BagCalls.cpp
  Calls/CallBufferization.cpp
  Calls/CallSelection.cpp
  Calls/KernelCalls.cpp
  Calls/RouteCalls.cpp
  Compute/CallProducts.cpp
  Compute/CallVectorMath.cpp
  Compute/CounterTests.cpp
  Compute/Fuse.cpp
  Compute/FusionPlan.cpp
  Compute/Lanes.cpp
  Compute/LoopNest.cpp
  Compute/OutlineLoops.cpp
  Compute/Pointwise.cpp
  Compute/ReuseTensors.cpp
  Compute/RowLoops.cpp
  Compute/Structured.cpp
  Compute/TileGathers.cpp
  Compute/Vectorize.cpp
  Compute/WidenSums.cpp
  Gradients/BagRules.cpp
  Gradients/ElementwiseRules.cpp
  Gradients/LinalgRules.cpp
  Gradients/LoopNest.cpp
  Gradients/Pullback.cpp
  Gradients/ShardRules.cpp
  Gradients/TensorRules.cpp
  Gradients/Term.cpp
  Gradients/WindowSums.cpp
  Kernels/Builders.cpp
  Kernels/LowerToNVVM.cpp
  Kernels/MapToThreads.cpp
  Kernels/OutlineKernels.cpp
  Kernels/Ptx.cpp
  Kernels/Scalars.cpp
  Kernels/Stage.cpp
  Kernels/ThreadMapping.cpp
  Sharding/BagRule.cpp
  Sharding/ComputeRule.cpp
  Sharding/Explanation.cpp
  Sharding/ExposeRules.cpp
  Sharding/FlowGraph.cpp
  Sharding/Grid.cpp
  Sharding/IndexRule.cpp
  Sharding/Linearity.cpp
  Sharding/Moves.cpp
  Sharding/PartBuilder.cpp
  Sharding/PlanSearch.cpp
  Sharding/Propagation.cpp
  Sharding/Redistribution.cpp
  Sharding/Renumber.cpp
  Sharding/Roles.cpp
  Sharding/Rule.cpp
  Sharding/ShapeRule.cpp
  Sharding/Stencil.cpp
  Sharding/Tiles.cpp
  Strategies/AllGather.cpp
  Strategies/Backend.cpp
  Strategies/Bags.cpp
  Strategies/Bucketed.cpp
  Strategies/Choice.cpp
  Strategies/Direct.cpp
  Strategies/Local.cpp
  Strategies/Padded.cpp
  Strategies/Planned.cpp
  Strategies/Strategy.cpp)
target_include_directories(ShardRouteTransforms PRIVATE .)
target_link_libraries(ShardRouteTransforms PUBLIC ShardRouteDialect)
add_dependencies(ShardRouteTransforms ShardRouteTransformsGen)

set(toolkit /usr/local/cuda)
if(CUDAToolkit_FOUND)
  cmake_path(GET CUDAToolkit_BIN_DIR PARENT_PATH toolkit)
endif()
set_source_files_properties(Kernels/Ptx.cpp PROPERTIES
  COMPILE_DEFINITIONS SHARDROUTE_CUDA_TOOLKIT="${toolkit}")
