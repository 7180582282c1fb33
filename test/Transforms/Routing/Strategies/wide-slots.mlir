// RUN: shard-opt %s --shard-lower-index-ops="strategy=bucketed backend=cuda" | FileCheck %s

shard.mesh @m [x = 4]

// Rows and requests fit i32, but the room that rank 0 keeps for subtotals does not.
// CHECK: shard.bucket {{.*}} -> tensor<?xi64>
func.func @main(%t: tensor<300000000xf16>, %i: tensor<?xi64>, %a: tensor<?xf16>) -> tensor<300000000xf16>
    attributes {shard.per_rank = @m} {
  %r = shard.routed_add %t[%i], %a on @m[x] dim 0 rows [300000000, 300000000, 300000000, 300000000]
      requests [800000000, 0, 0, 0]
      : tensor<300000000xf16>, tensor<?xi64>, tensor<?xf16> -> tensor<300000000xf16>
  return %r : tensor<300000000xf16>
}
