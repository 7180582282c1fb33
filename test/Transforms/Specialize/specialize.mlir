// A rank with nothing to send or receive keeps every collective.
// RUN: shard-opt %s --shard-specialize="rank=2 shapes=0x4" | FileCheck %s --implicit-check-not=?
// RUN: not shard-opt %s --shard-specialize="rank=1 shapes=0x4" 2>&1 | FileCheck %s --check-prefix=OTHER
// OTHER: the input's extent along dimension 0 is 0, but must be 2

shard.mesh @m [x = 3]

// CHECK: func @f(%arg0: tensor<0x4xf32>) -> tensor<7xi8> attributes {shard.per_rank = @m, shard.rank = 2 : i64}
func.func @f(%a: tensor<?x4xf32>) -> tensor<?xi8> attributes {shard.per_rank = @m} {
  // CHECK: shard.gather %arg0 on @m[x] root 0 dim 0 sizes [3, 2, 0] {sequence = 0 : i64} : tensor<0x4xf32> -> tensor<0x4xf32>
  %unused = shard.gather %a on @m[x] root 0 dim 0 sizes [3, 2, 0] : tensor<?x4xf32> -> tensor<?x4xf32>
  // CHECK: shard.all_gather {{.*}} {sequence = 1 : i64} : tensor<0x4xf32> -> tensor<5x4xf32>
  %whole = shard.all_gather %a on @m[x] dim 0 sizes [3, 2, 0] : tensor<?x4xf32> -> tensor<?x4xf32>
  %n = shard.by_rank @m[x] [5, 6, 7]
  %r = tensor.empty(%n) : tensor<?xi8>
  return %r : tensor<?xi8>
}
