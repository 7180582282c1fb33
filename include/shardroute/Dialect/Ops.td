include "shardroute/Dialect/TensorOps.td"
include "shardroute/Dialect/CollectiveOps.td"
include "shardroute/Dialect/LoweredOps.td"
include "shardroute/Dialect/RouteOps.td"
