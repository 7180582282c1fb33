# Fails if the AVX2 kernels define a function that the linker could give to other code.

execute_process(COMMAND ${NM} --defined-only --extern-only ${OBJECTS}
  OUTPUT_VARIABLE symbols COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL " [TW] [^\n]*" functions "${symbols}")
if(NOT functions MATCHES "avx2")
  message(FATAL_ERROR "No kernel was found in ${OBJECTS}")
endif()
list(FILTER functions EXCLUDE REGEX "avx2|__clang_call_terminate")
if(functions)
  message(FATAL_ERROR "These are compiled for AVX2, but lie outside its namespace: ${functions}")
endif()
