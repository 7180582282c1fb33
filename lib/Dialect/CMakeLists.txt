add_tablegen(ShardRouteInterfacesGen Dialect/Interfaces.td
  "Interfaces.h.inc -gen-op-interface-decls"
  "Interfaces.cpp.inc -gen-op-interface-defs")
add_tablegen(ShardRouteDialectGen Dialect/Ops.td
  "Dialect.h.inc -gen-dialect-decls -dialect=shard"
  "Dialect.cpp.inc -gen-dialect-defs -dialect=shard"
  "Enums.h.inc -gen-enum-decls"
  "Enums.cpp.inc -gen-enum-defs"
  "Attributes.h.inc -gen-attrdef-decls -attrdefs-dialect=shard"
  "Attributes.cpp.inc -gen-attrdef-defs -attrdefs-dialect=shard"
  "Ops.h.inc -gen-op-decls"
  "Ops.cpp.inc -gen-op-defs"
  "dialect.md -gen-dialect-doc -dialect=shard")

sources_of(descriptions ${PROJECT_SOURCE_DIR}/lib/*.td)
set(generator ${PROJECT_SOURCE_DIR}/scripts/runtime_calls.py)
set(callees ${PROJECT_BINARY_DIR}/include/shardroute/Dialect/Callees.inc)
add_custom_command(OUTPUT ${callees} DEPENDS ${descriptions} ${generator} COMMENT "Generating Callees.inc"
  COMMAND ${SHARDROUTE_PYTHON} -B ${generator} ${LLVM_TBLGEN} --compiler ${callees})
add_custom_target(ShardRouteCalleesGen DEPENDS ${callees})
add_dependencies(ShardRouteDialectGen ShardRouteCalleesGen)

sources_of(sources *.cpp)
add_compiler_library(ShardRouteDialect ${sources})
target_link_libraries(ShardRouteDialect PUBLIC ShardRouteCore)
add_dependencies(ShardRouteDialect ShardRouteDialectGen ShardRouteInterfacesGen)
check_layer(Dialect OBJECTS ShardRouteDialect LIBRARIES ShardRouteCore ShardRouteMLIR)
