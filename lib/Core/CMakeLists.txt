find_path(DLPACK_INCLUDE_DIR dlpack/dlpack.h)
if(NOT DLPACK_INCLUDE_DIR)
  message(FATAL_ERROR "dlpack/dlpack.h was not found. On Debian, install libdlpack-dev.")
endif()

add_library(ShardRouteHeaders INTERFACE)
target_include_directories(ShardRouteHeaders INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_include_directories(ShardRouteHeaders SYSTEM INTERFACE
  $<BUILD_INTERFACE:${DLPACK_INCLUDE_DIR}>)
target_compile_features(ShardRouteHeaders INTERFACE cxx_std_20)
sources_of(sources *.cpp)
add_library(ShardRouteCore STATIC ${sources})
target_include_directories(ShardRouteCore PRIVATE .)
target_link_libraries(ShardRouteCore PUBLIC ShardRouteHeaders)
add_precompiled_headers(CoreHeaders LIBRARIES ShardRouteHeaders HEADERS
  ${standard_headers} <shardroute/Core/Errors.h> <shardroute/Core/Layout.h>)
use_precompiled_headers(CoreHeaders ShardRouteCore)
check_layer(Core OBJECTS ShardRouteCore)
