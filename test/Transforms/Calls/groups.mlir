// Each rank keeps only its own group's tables, and its calls name the group.
// RUN: shard-opt %s --shard-specialize=rank=4 | FileCheck %s --check-prefix=RANK
// RUN: shard-opt %s --shard-specialize=rank=4 --shard-lower-to-calls | FileCheck %s

// CHECK: module attributes {shard.groups = [#shard.axis<@m[y]>, #shard.axis<@m[y, x]>]
shard.mesh @m [x = 2, y = 3]

func.func @f(%a: tensor<6xf32>) -> (tensor<?xf32>, tensor<36xf32>, tensor<36xf32>)
    attributes {shard.per_rank = @m} {
  // RANK: shard.scatter %arg0 on @m[y] root 1 dim 0 sizes [1, 5, 0] {{.*}} -> tensor<5xf32>
  // CHECK: shard.call move({{.*}} group 1
  %piece = shard.scatter %a on @m[y] root 1 dim 0 sizes [2, 2, 2, 1, 5, 0] : tensor<6xf32> -> tensor<?xf32>
  // CHECK: shard.call move({{.*}} group 2
  %turned = shard.all_gather %a on @m[y, x] dim 0 : tensor<6xf32> -> tensor<36xf32>
  // All axes in their own order are the world.
  // CHECK: shard.call move(
  // CHECK-NOT: group
  %all = shard.all_gather %a on @m[x, y] dim 0 : tensor<6xf32> -> tensor<36xf32>
  return %piece, %turned, %all : tensor<?xf32>, tensor<36xf32>, tensor<36xf32>
}
