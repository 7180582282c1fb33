# A layer is all sources of some folders, and depends only on the layers below it.

# Sets `variable` to the files that match the patterns, in any subfolder too.
function(sources_of variable)
  file(GLOB_RECURSE found CONFIGURE_DEPENDS ${ARGN})
  set(${variable} ${found} PARENT_SCOPE)
endfunction()

# Links OBJECTS against LIBRARIES alone, so that a dependency the wrong way fails the build.
function(check_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "OBJECTS;LIBRARIES")
  if(NOT SHARDROUTE_TESTS OR SHARDROUTE_SANITIZERS)
    return()
  endif()
  add_library(layer-${name} MODULE)
  foreach(objects IN LISTS arg_OBJECTS)
    target_sources(layer-${name} PRIVATE $<TARGET_OBJECTS:${objects}>)
  endforeach()
  target_link_libraries(layer-${name} PRIVATE ${arg_LIBRARIES})
  target_link_options(layer-${name} PRIVATE -Wl,-z,defs)
  set_target_properties(layer-${name} PROPERTIES LINKER_LANGUAGE CXX)
endfunction()
