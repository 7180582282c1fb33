add_tablegen(ShardRouteTransformsGen Transforms/Passes.td
  "Passes.h.inc -gen-pass-decls -name=ShardRoute"
  "passes.md -gen-pass-doc")

sources_of(sources *.cpp)
add_compiler_library(ShardRouteTransforms ${sources})
target_include_directories(ShardRouteTransforms PRIVATE .)
target_link_libraries(ShardRouteTransforms PUBLIC ShardRouteDialect ShardRouteRuntime)
check_layer(Transforms OBJECTS ShardRouteTransforms
  LIBRARIES ShardRouteDialect ShardRouteRuntime ShardRouteMLIR)
add_dependencies(ShardRouteTransforms ShardRouteTransformsGen)

set(toolkit /usr/local/cuda)
if(CUDAToolkit_FOUND)
  cmake_path(GET CUDAToolkit_BIN_DIR PARENT_PATH toolkit)
endif()
set_source_files_properties(GPU/Ptx.cpp PROPERTIES
  COMPILE_DEFINITIONS SHARDROUTE_CUDA_TOOLKIT="${toolkit}")
