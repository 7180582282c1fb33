add_library(ShardToolsCommon STATIC
  Common/About.cpp Common/File.cpp Common/OutOfMemory.cpp Common/StagedFile.cpp)
target_include_directories(ShardToolsCommon PUBLIC Common)
target_link_libraries(ShardToolsCommon PRIVATE ShardRouteMLIR ShardRouteCore)
target_compile_definitions(ShardToolsCommon PRIVATE SHARDROUTE_VERSION="${PROJECT_VERSION}")

# Defines <tool>Main, whose `main` calls that function of Common/Tools.h.
function(add_tool_main tool function)
  add_library(${tool}Main OBJECT ${PROJECT_SOURCE_DIR}/tools/Common/Main.cpp)
  target_compile_definitions(${tool}Main PRIVATE SHARDROUTE_TOOL_MAIN=${function})
  target_link_libraries(${tool}Main PRIVATE ShardRouteHeaders)
endfunction()

add_library(ShardOptObjects OBJECT shard-opt/shard-opt.cpp)
add_library(ShardLspServerObjects OBJECT
  shard-lsp-server/Screening.cpp shard-lsp-server/shard-lsp-server.cpp)
foreach(objects ShardOptObjects ShardLspServerObjects)
  target_link_libraries(${objects} PUBLIC ShardRouteTransforms ShardToolsCommon)
  use_precompiled_headers(CompilerHeaders ${objects})
endforeach()

add_tool_main(ShardOpt optMain)
add_executable(shard-opt)
target_link_libraries(shard-opt PRIVATE ShardOptMain ShardOptObjects)

add_tool_main(ShardLspServer lspServerMain)
add_executable(shard-lsp-server)
target_link_libraries(shard-lsp-server PRIVATE ShardLspServerMain ShardLspServerObjects)

add_subdirectory(shard-run)
