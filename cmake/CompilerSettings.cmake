set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_C_STANDARD 11)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
# Neither MLIR's libraries nor CUDA's need be on the loader's path.
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)

add_compile_options(
  "$<$<COMPILE_LANGUAGE:C,CXX>:-Wall;-Wextra;-Wno-missing-field-initializers>"
  "$<$<AND:$<COMPILE_LANGUAGE:C,CXX>,$<BOOL:${SHARDROUTE_WERROR}>>:-Werror>")

if(SHARDROUTE_SANITIZERS)
  add_compile_options(-fsanitize=${SHARDROUTE_SANITIZERS} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${SHARDROUTE_SANITIZERS})
endif()

find_program(CCACHE ccache)
if(CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  # ccache only serves files that use a precompiled header with this sloppiness. Depend mode
  # spares it from preprocessing that header again for each of them.
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CMAKE_COMMAND} -E env CCACHE_DEPEND=1
    CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime ${CCACHE})
endif()
