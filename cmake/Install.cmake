# What `cmake --install` gives, with the package for `find_package(ShardRoute)`.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/ShardRoute)

# Installs targets that a user's project gets together, each as ShardRoute::<its short name>, and
# the INTERNAL ones that they link.
function(install_group group)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "INTERNAL")
  foreach(target IN LISTS arg_INTERNAL)
    string(REGEX REPLACE "^ShardRoute" "Internal" name ${target})
    set_target_properties(${target} PROPERTIES EXPORT_NAME ${name})
  endforeach()
  foreach(target IN LISTS arg_UNPARSED_ARGUMENTS)
    string(REGEX REPLACE "^ShardRoute" "" name ${target})
    set_target_properties(${target} PROPERTIES EXPORT_NAME ${name})
    get_target_property(type ${target} TYPE)
    if(type STREQUAL EXECUTABLE)
      add_executable(ShardRoute::${name} ALIAS ${target})
    else()
      add_library(ShardRoute::${name} ALIAS ${target})
    endif()
  endforeach()
  install(TARGETS ${arg_UNPARSED_ARGUMENTS} ${arg_INTERNAL} EXPORT ${group}
    INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  install(EXPORT ${group} NAMESPACE ShardRoute:: FILE ${group}Targets.cmake
    DESTINATION ${package_dir})
endfunction()

# Installs the library ShardRoute<name> if it is built, with its public HEADERS and the INTERNAL
# targets that it links.
function(install_component name)
  if(NOT TARGET ShardRoute${name})
    return()
  endif()
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "HEADERS;INTERNAL")
  install_group(${name} ShardRoute${name} INTERNAL ${arg_INTERNAL})
  foreach(header IN LISTS arg_HEADERS)
    cmake_path(GET header PARENT_PATH folder)
    install(FILES include/shardroute/${header}
      DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/shardroute/${folder})
  endforeach()
  set(components ${components} ${name} PARENT_SCOPE)
endfunction()

set(components "")
install_component(Runtime HEADERS Executable.h Span.h Status.h World.h C/ShardRoute.h
  INTERNAL ShardRouteCore ShardRouteHeaders)
install_component(JIT HEADERS Compile.h INTERNAL ShardRouteDialect ShardRouteTransforms)
install_component(MPI HEADERS MPI.h C/MPI.h)
install_component(CUDA HEADERS CUDA.h C/CUDA.h)
install_component(CUDAOverMPI HEADERS CUDAOverMPI.h C/CUDAOverMPI.h)
if(SHARDROUTE_COMPILER)
  install_group(Tools shard-lsp-server shard-opt shard-run)
endif()

configure_file(cmake/ShardRouteConfig.cmake.in package/ShardRouteConfig.cmake @ONLY)
# A project that asks for one release works with every later one.
write_basic_package_version_file(package/ShardRouteConfigVersion.cmake
  COMPATIBILITY AnyNewerVersion)
install(DIRECTORY ${PROJECT_BINARY_DIR}/package/ DESTINATION ${package_dir})
