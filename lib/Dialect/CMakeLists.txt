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

add_compiler_library(ShardRouteDialect
  Attributes.cpp
  BagOps.cpp
  Bytecode.cpp
  Checks.cpp
  CollectiveOps.cpp
  Dialect.cpp
  FunctionAttributes.cpp
  HaloOp.cpp
  JaggedOp.cpp
  LoweredOps.cpp
  Ops.cpp
  ParserTraps.cpp
  ProgramText.cpp
  Queries.cpp
  ReshardOp.cpp
  RouteOps.cpp
  Routes.cpp
  TensorOps.cpp)
target_link_libraries(ShardRouteDialect PUBLIC ShardRouteRuntime)
add_dependencies(ShardRouteDialect ShardRouteDialectGen ShardRouteInterfacesGen)
