# Finds MLIR, and defines ShardRouteMLIR and the helpers for targets that are built on it.

find_program(LLVM_CONFIG NAMES llvm-config-22 llvm-config)
if(LLVM_CONFIG)
  execute_process(COMMAND ${LLVM_CONFIG} --prefix
    OUTPUT_VARIABLE llvm_prefix OUTPUT_STRIP_TRAILING_WHITESPACE)
endif()
find_package(MLIR CONFIG HINTS ${llvm_prefix})
if(NOT MLIR_FOUND OR NOT LLVM_VERSION_MAJOR EQUAL 22)
  message(FATAL_ERROR "MLIR 22 was not found. On Debian, install clang-22, libmlir-22-dev, "
    "llvm-22-dev and mlir-22-tools; or pass -DSHARDROUTE_COMPILER=OFF to build the runtime alone.")
endif()
if(NOT CMAKE_CXX_COMPILER_ID MATCHES "Clang")
  message(FATAL_ERROR "The compiler needs clang, but got ${CMAKE_CXX_COMPILER_ID}: MLIR's type "
    "identities depend on the compiler that built its libraries. On Debian, install clang-22, and "
    "leave CXX unset.")
endif()
find_program(MLIR_TBLGEN mlir-tblgen HINTS ${LLVM_TOOLS_BINARY_DIR} REQUIRED)
find_program(LLVM_TBLGEN llvm-tblgen HINTS ${LLVM_TOOLS_BINARY_DIR} REQUIRED)
# Debian's numpy and pytest are for the system's Python, which need not be first on the path.
find_program(SHARDROUTE_PYTHON python3 HINTS /usr/bin REQUIRED)

add_library(ShardRouteMLIR INTERFACE)
target_include_directories(ShardRouteMLIR SYSTEM INTERFACE
  ${LLVM_INCLUDE_DIRS} ${MLIR_INCLUDE_DIRS} ${PROJECT_BINARY_DIR}/include)
target_link_libraries(ShardRouteMLIR INTERFACE ShardRouteHeaders)
# A wheel takes the archives instead; see Wheel.cmake.
if(NOT SKBUILD)
  target_link_libraries(ShardRouteMLIR INTERFACE MLIR LLVM)
endif()
# Generated declarations name parameters that they do not use.
target_compile_options(ShardRouteMLIR INTERFACE -Wno-unused-parameter)

add_precompiled_headers(CompilerHeaders LIBRARIES ShardRouteMLIR HEADERS
  ${standard_headers}
  <llvm/ADT/StringExtras.h>
  <llvm/ADT/TypeSwitch.h>
  <mlir/Dialect/Affine/IR/AffineOps.h>
  <mlir/Dialect/Arith/IR/Arith.h>
  <mlir/Dialect/Bufferization/IR/Bufferization.h>
  <mlir/Dialect/Func/IR/FuncOps.h>
  <mlir/Dialect/LLVMIR/LLVMDialect.h>
  <mlir/Dialect/Linalg/IR/Linalg.h>
  <mlir/Dialect/Math/IR/Math.h>
  <mlir/Dialect/MemRef/IR/MemRef.h>
  <mlir/Dialect/SCF/IR/SCF.h>
  <mlir/Dialect/Tensor/IR/Tensor.h>
  <mlir/Dialect/Vector/IR/VectorOps.h>
  <mlir/IR/DialectImplementation.h>
  <mlir/IR/Matchers.h>
  <mlir/Pass/Pass.h>
  <mlir/Pass/PassManager.h>
  <mlir/Transforms/DialectConversion.h>
  <mlir/Transforms/GreedyPatternRewriteDriver.h>
  <shardroute/Dialect/Dialect.h>)
add_dependencies(CompilerHeaders ShardRouteDialectGen ShardRouteInterfacesGen)

function(add_compiler_library name)
  add_library(${name} STATIC ${ARGN})
  target_link_libraries(${name} PUBLIC $<BUILD_INTERFACE:ShardRouteMLIR>)
  use_precompiled_headers(CompilerHeaders ${name})
endfunction()

# Runs mlir-tblgen on include/shardroute/<source>. Each further argument is "<output> <flags...>",
# with the output relative to the source's folder in the build tree.
function(add_tablegen target source)
  cmake_path(GET source PARENT_PATH folder)
  file(GLOB definitions CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/include/shardroute/${folder}/*.td)
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/include/shardroute/${folder})
  list(TRANSFORM MLIR_INCLUDE_DIRS PREPEND -I OUTPUT_VARIABLE includes)
  foreach(job IN LISTS ARGN)
    separate_arguments(flags UNIX_COMMAND ${job})
    list(POP_FRONT flags name)
    set(output ${PROJECT_BINARY_DIR}/include/shardroute/${folder}/${name})
    add_custom_command(OUTPUT ${output} DEPENDS ${definitions} COMMENT "Generating ${name}"
      COMMAND ${MLIR_TBLGEN} ${flags} ${includes} -I${PROJECT_SOURCE_DIR}/include --write-if-changed
        ${PROJECT_SOURCE_DIR}/include/shardroute/${source} -o ${output})
    list(APPEND outputs ${output})
  endforeach()
  add_custom_target(${target} ALL DEPENDS ${outputs})
endfunction()
