# Makes clang 22 the compiler, unless the user has named one. It must come before `project`.

if(DEFINED CMAKE_CXX_COMPILER OR DEFINED ENV{CXX} OR DEFINED CMAKE_TOOLCHAIN_FILE)
  return()
endif()
find_program(clang clang-22 NO_CACHE)
find_program(clangxx clang++-22 NO_CACHE)
if(clangxx)
  set(CMAKE_CXX_COMPILER ${clangxx})
endif()
if(clang AND NOT DEFINED CMAKE_C_COMPILER AND NOT DEFINED ENV{CC})
  set(CMAKE_C_COMPILER ${clang})
endif()
