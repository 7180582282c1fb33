add_compiler_library(ShardRouteJIT
  Binding.cpp
  CApi.cpp
  Compilation.cpp
  Compile.cpp
  Engine.cpp
  Headroom.cpp
  NativeCode.cpp
  ObjectFile.cpp
  Program.cpp
  ProgramDifference.cpp
  Reference.cpp
  Rounding.cpp
  Schedule.cpp
  Session.cpp)
target_link_libraries(ShardRouteJIT PUBLIC ShardRouteTransforms)
if(NOT SKBUILD)
  target_link_libraries(ShardRouteJIT PRIVATE $<BUILD_INTERFACE:MLIRExecutionEngineShared>)
endif()
