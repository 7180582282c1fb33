// The op prints as it parses, gets its shapes from the rank, and becomes one call.
// RUN: shard-opt %s | shard-opt | FileCheck %s
// RUN: shard-opt %s --shard-specialize=rank=0 | FileCheck %s --check-prefix=FIRST
// RUN: shard-opt %s --shard-specialize=rank=1 --shard-lower-to-calls | FileCheck %s --check-prefix=CALLS

shard.mesh @m [x = 2]

// CHECK: shard.jagged_all_to_all %arg0, %arg1 on @m[x] features = [3, 0] : tensor<3x8xi64>, tensor<100xi64> -> tensor<?xi64>, tensor<?xi64>
// CHECK: shard.jagged_all_to_all %arg0, %arg1 weights %arg2 on @m[x] features = [2, 1] capacity = 70 rows = [9, 5, 7] :

// FIRST: -> tensor<49xi64>, tensor<200xi64>
// FIRST: -> tensor<33xi32>, tensor<140xi64>, tensor<140xf32>

// A rank that owns no feature and uses no result still sends its bags.
// CALLS: shard.call jagged(%arg0, %arg1, {{.*}} tables [0, 3, 3, 0] {{.*}} -> (tensor<1xi64>, tensor<200xi64>,
// CALLS: shard.call weighted_jagged(%arg0, %arg1, %arg2, {{.*}} tables [0, 2, 3, 0, 9, 14, 21]
// CALLS-NOT: shard.call
func.func @main(%n: tensor<3x8xi64>, %v: tensor<100xi64>, %w: tensor<100xf32>) -> tensor<?xf32>
    attributes {shard.per_rank = @m} {
  %unused:2 = shard.jagged_all_to_all %n, %v on @m[x] features = [3, 0]
      : tensor<3x8xi64>, tensor<100xi64> -> tensor<?xi64>, tensor<?xi64>
  %o, %i, %s = shard.jagged_all_to_all %n, %v weights %w on @m[x]
      features = [2, 1] capacity = 70 rows = [9, 5, 7]
      : tensor<3x8xi64>, tensor<100xi64>, tensor<100xf32> -> tensor<?xi32>, tensor<?xi64>, tensor<?xf32>
  return %s : tensor<?xf32>
}
