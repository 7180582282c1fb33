add_compiler_library(ShardRouteJIT
  Binding.cpp
  CApi.cpp
  Compilation.cpp
  Compile.cpp
  NativeCode.cpp
  Program.cpp
  Reference.cpp
  Schedule.cpp
  Session.cpp)
target_link_libraries(ShardRouteJIT PUBLIC ShardRouteTransforms PRIVATE MLIRExecutionEngineShared)
