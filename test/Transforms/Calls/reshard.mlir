// A reshard is one call, with scratch memory only for pieces that are not contiguous.
// RUN: shard-opt %s --shard-specialize=rank=0 --shard-lower-to-calls | FileCheck %s

shard.mesh @m [x = 2]
#rows = #shard.sharding<@m, [shard(0)]>

// CHECK-LABEL: func @contiguous(
// CHECK: shard.call reshard({{.*}}) : {{.*}}tensor<0xi8>
// CHECK-NOT: shard.call
func.func @contiguous(%a: tensor<4x3xf32>) -> tensor<4x3xf32> attributes {shard.per_rank = @m} {
  %r = shard.reshard %a from #rows to #shard.sharding<@m, [zigzag(0)]> shape [8, 3] : tensor<4x3xf32> -> tensor<4x3xf32>
  return %r : tensor<4x3xf32>
}

// Half of the input is packed, and what arrives lands in place.
// CHECK-LABEL: func @strided(
// CHECK: shard.call reshard({{.*}} <number = 1> {{.*}}tensor<64xi8>
func.func @strided(%a: tensor<4x8xf32>) -> tensor<8x4xf32> attributes {shard.per_rank = @m} {
  %r = shard.reshard %a from #rows to #shard.sharding<@m, [zigzag(1)]> shape [8, 8] : tensor<4x8xf32> -> tensor<8x4xf32>
  return %r : tensor<8x4xf32>
}

// CHECK-LABEL: func @nothing_moves(
// CHECK-NEXT: return %arg0
func.func @nothing_moves(%a: tensor<3xf32>) -> tensor<?xf32> attributes {shard.per_rank = @m} {
  %r = shard.reshard %a from #shard.sharding<@m, [shard(0, sizes = [3, 0])]> to #shard.sharding<@m, [root(0)]> shape [3] : tensor<3xf32> -> tensor<?xf32>
  return %r : tensor<?xf32>
}
