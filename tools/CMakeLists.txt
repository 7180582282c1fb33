add_library(ShardToolsCommon STATIC
  Common/About.cpp Common/File.cpp Common/OutOfMemory.cpp Common/StagedFile.cpp)
target_include_directories(ShardToolsCommon PUBLIC Common)
target_link_libraries(ShardToolsCommon PRIVATE ShardRouteMLIR ShardRouteRuntime)
target_compile_definitions(ShardToolsCommon PRIVATE SHARDROUTE_VERSION="${PROJECT_VERSION}")

foreach(tool shard-opt shard-lsp-server)
  add_executable(${tool} ${tool}/${tool}.cpp)
  target_link_libraries(${tool} PRIVATE ShardRouteTransforms ShardToolsCommon)
endforeach()
target_sources(shard-lsp-server PRIVATE shard-lsp-server/Screening.cpp)
use_precompiled_headers(CompilerHeaders shard-opt shard-lsp-server)

add_subdirectory(shard-run)
