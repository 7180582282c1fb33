add_tablegen(ShardRouteTransformsGen Transforms/Passes.td
  "Passes.h.inc -gen-pass-decls -name=ShardRoute"
  "passes.md -gen-pass-doc")

add_compiler_library(ShardRouteTransforms
  Bind.cpp
  Bufferize.cpp
  CallBufferization.cpp
  DefineDivision.cpp
  HoistInvariants.cpp
  LowerIndexOps.cpp
  LowerToCalls.cpp
  LowerToLLVM.cpp
  Partition.cpp
  Pipelines.cpp
  PlaceOnDevice.cpp
  PlanWorkspace.cpp
  Propagation.cpp
  Redistribution.cpp
  RefineShapes.cpp
  Registration.cpp
  ShareRoutes.cpp
  Specialize.cpp
  Support.cpp
  Unshard.cpp
  VerifyBounds.cpp
  VerifyStatic.cpp
  VerifySupported.cpp
  Strategies/Local.cpp
  Strategies/Padded.cpp
  Strategies/Strategy.cpp)
target_include_directories(ShardRouteTransforms PRIVATE .)
target_link_libraries(ShardRouteTransforms PUBLIC ShardRouteDialect)
add_dependencies(ShardRouteTransforms ShardRouteTransformsGen)
