# Assembles the package in this folder of the build tree, so that it can be imported from there.

find_package(Python 3.11 COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
if(NOT Python_FOUND)
  message(FATAL_ERROR "Python 3.11 or later was not found, or not its headers. On Debian, install "
    "python3-dev; or pass -DSHARDROUTE_PYTHON_PACKAGE=OFF.")
endif()
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
find_package(nanobind CONFIG QUIET)
if(NOT nanobind_FOUND)
  message(FATAL_ERROR "nanobind was not found. Run `${Python_EXECUTABLE} -m pip install nanobind`; "
    "or pass -DSHARDROUTE_PYTHON_PACKAGE=OFF.")
endif()

set(package ${CMAKE_CURRENT_BINARY_DIR}/shardroute)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${package})

file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/shardroute
  shardroute/*.py shardroute/*.pyi shardroute/py.typed)
foreach(source IN LISTS sources)
  cmake_path(GET source PARENT_PATH folder)
  file(MAKE_DIRECTORY ${package}/${folder})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/shardroute/${source} ${package}/${source} SYMBOLIC)
endforeach()

# MPI and CUDA have modules of their own, so that the package imports without their libraries. All
# modules use this one copy of the rest.
file(CONFIGURE OUTPUT Shared.cpp CONTENT "")
add_library(ShardRouteShared SHARED ${CMAKE_CURRENT_BINARY_DIR}/Shared.cpp)
target_link_libraries(ShardRouteShared
  PRIVATE -Wl,--whole-archive $<TARGET_FILE:ShardRouteJIT> $<TARGET_FILE:ShardRouteRuntime>
    $<TARGET_FILE:ShardRoutePictures> $<TARGET_FILE:ShardRouteCore>
    -Wl,--no-whole-archive ShardRouteJIT ShardRoutePictures
  PUBLIC ShardRouteHeaders)
target_link_options(ShardRouteShared PRIVATE -Wl,-Bsymbolic-functions)

# For Wheel.cmake.
add_library(ShardRouteArc4Random OBJECT wheel/Arc4Random.c)

# A backend's archive is named by its file. Its target would bring the runtime's archive along, and
# any template that the wheel hides would then pull in a second runtime.
if(TARGET ShardRouteCUDA)
  # One copy of the kernels for the module and the tools.
  add_library(ShardRouteSharedCUDA SHARED ${CMAKE_CURRENT_BINARY_DIR}/Shared.cpp)
  target_link_libraries(ShardRouteSharedCUDA
    PRIVATE -Wl,--whole-archive $<TARGET_FILE:ShardRouteCUDA> -Wl,--no-whole-archive
      CUDA::cudart ${NCCL_LIBRARY} ${CMAKE_DL_LIBS}
    PUBLIC ShardRouteShared)
  target_link_options(ShardRouteSharedCUDA PRIVATE -Wl,-Bsymbolic-functions,-z,defs)
  add_dependencies(ShardRouteSharedCUDA ShardRouteCUDA)
endif()

function(add_python_module name)
  nanobind_add_module(${name} STABLE_ABI NB_STATIC NB_SUPPRESS_WARNINGS NB_DOMAIN shardroute ${ARGN})
  # First in the link, so that nothing of it is taken from an archive again.
  target_link_libraries(${name} PRIVATE ShardRouteShared)
  target_include_directories(${name} SYSTEM PRIVATE ${Python_INCLUDE_DIRS})
  add_dependencies(python-package ${name})
endfunction()

add_custom_target(python-package)
add_python_module(_core
  bindings/CoreModule.cpp bindings/Pictures.cpp bindings/Plans.cpp bindings/Programs.cpp
  bindings/Worlds.cpp)
target_compile_definitions(_core PRIVATE SHARDROUTE_VERSION="${PROJECT_VERSION}")
if(TARGET ShardRouteMPI)
  add_python_module(_mpi bindings/MpiModule.cpp)
  target_link_libraries(_mpi PRIVATE $<TARGET_FILE:ShardRouteMPI> ShardRouteShared MPI::MPI_CXX)
  add_dependencies(_mpi ShardRouteMPI)
endif()
if(TARGET ShardRouteCUDA)
  add_python_module(_cuda bindings/CudaModule.cpp bindings/CudaWorlds.cpp)
  target_link_libraries(_cuda PRIVATE ShardRouteSharedCUDA)
endif()
