// RUN: shard-opt %s --shard-combine-collectives | FileCheck %s --implicit-check-not='on @m'

shard.mesh @m [x = 2, y = 2]
!t = tensor<4x6xf32>

// CHECK-LABEL: func @a_user_waits_for_the_second(
// CHECK: shard.all_reduce sum %{{.*}} on @m[x] : tensor<1x25xf32>
// CHECK: math.exp
func.func @a_user_waits_for_the_second(%a: !t, %b: tensor<f32>) -> (!t, tensor<f32>) attributes {shard.per_rank = @m} {
  %first = shard.all_reduce sum %a on @m[x] : !t -> !t
  %used = math.exp %first : !t
  %second = shard.all_reduce sum %b on @m[x] : tensor<f32> -> tensor<f32>
  return %used, %second : !t, tensor<f32>
}

// CHECK-LABEL: func @a_chain_on_another_axis_does_not_end_a_bucket(
// CHECK: shard.all_reduce sum %arg0 on @m[y]
// CHECK: shard.all_reduce sum %{{.*}} on @m[y] : tensor<4x6xf32>
// CHECK: shard.all_reduce sum %{{.*}} on @m[x] : tensor<1x48xf32>
func.func @a_chain_on_another_axis_does_not_end_a_bucket(%a: !t) -> (!t, !t) attributes {shard.per_rank = @m} {
  %first = shard.all_reduce sum %a on @m[x] : !t -> !t
  %b = shard.all_reduce sum %a on @m[y] : !t -> !t
  %c = shard.all_reduce sum %b on @m[y] : !t -> !t
  %second = shard.all_reduce sum %c on @m[x] : !t -> !t
  return %first, %second : !t, !t
}

// CHECK-LABEL: func @gathers_along_two_dimensions(
// CHECK: shard.all_gather %{{.*}} on @m[x] dim 0 : tensor<1x48xf32> -> tensor<2x48xf32>
func.func @gathers_along_two_dimensions(%a: !t, %b: !t) -> (tensor<8x6xf32>, tensor<4x12xf32>) attributes {shard.per_rank = @m} {
  %rows = shard.all_gather %a on @m[x] dim 0 : !t -> tensor<8x6xf32>
  %columns = shard.all_gather %b on @m[x] dim 1 : !t -> tensor<4x12xf32>
  return %rows, %columns : tensor<8x6xf32>, tensor<4x12xf32>
}

// CHECK-LABEL: func @these_stay_apart(
// CHECK-COUNT-4: shard.all_reduce {{.*}} %arg{{.}} on @m[x]
func.func @these_stay_apart(%a: !t, %large: tensor<300000xf32>, %open: tensor<?xf32>)
    -> (!t, !t, tensor<300000xf32>, tensor<?xf32>) attributes {shard.per_rank = @m} {
  %0 = shard.all_reduce sum %a on @m[x] : !t -> !t
  %1 = shard.all_reduce max %a on @m[x] : !t -> !t
  %2 = shard.all_reduce sum %large on @m[x] : tensor<300000xf32> -> tensor<300000xf32>
  %3 = shard.all_reduce sum %open on @m[x] : tensor<?xf32> -> tensor<?xf32>
  return %0, %1, %2, %3 : !t, !t, tensor<300000xf32>, tensor<?xf32>
}
