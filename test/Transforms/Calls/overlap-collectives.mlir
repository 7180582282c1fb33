// RUN: shard-opt %s --shard-specialize --shard-lower-to-calls --shard-call-products \
// RUN:   --shard-overlap-collectives --shard-bufferize | FileCheck %s --implicit-check-not=shard.call

shard.mesh @m [x = 2]
!half = tensor<32x64xf32>
!t = tensor<64x64xf32>

// CHECK-LABEL: func @the_next_weights_come_during_a_product(
// CHECK: shard.call move_begin(%arg1,
// CHECK: shard.call multiply(%arg0, %arg0,
// CHECK: shard.call move_end(%arg1,
// CHECK: shard.call multiply(
func.func @the_next_weights_come_during_a_product(%x: !t, %w: !half) -> !t attributes {shard.per_rank = @m} {
  %zero = arith.constant dense<0.0> : !t
  %y = linalg.matmul ins(%x, %x : !t, !t) outs(%zero : !t) -> !t
  %all = shard.all_gather %w on @m[x] dim 0 : !half -> !t
  %z = linalg.matmul ins(%y, %all : !t, !t) outs(%zero : !t) -> !t
  return %z : !t
}

// CHECK-LABEL: func @both_halves_share_the_copy_of_a_slice(
// CHECK: shard.call all_reduce_begin(%[[COPY:.*]], %[[SUM:.*]], %[[SCRATCH:.*]]) <
// CHECK: shard.call multiply(
// CHECK: shard.call all_reduce_end(%[[COPY]], %[[SUM]], %[[SCRATCH]]) <
func.func @both_halves_share_the_copy_of_a_slice(%x: !t) -> (!t, !half) attributes {shard.per_rank = @m} {
  %zero = arith.constant dense<0.0> : !t
  %terms = tensor.extract_slice %x[0, 0] [32, 64] [2, 1] : !t to !half
  %sum = shard.all_reduce sum %terms on @m[x] : !half -> !half
  %y = linalg.matmul ins(%x, %x : !t, !t) outs(%zero : !t) -> !t
  return %y, %sum : !t, !half
}

// CHECK-LABEL: func @nothing_fits_between(
// CHECK: shard.call multiply(
// CHECK: shard.call all_reduce(
func.func @nothing_fits_between(%x: !t) -> !t attributes {shard.per_rank = @m} {
  %zero = arith.constant dense<0.0> : !t
  %y = linalg.matmul ins(%x, %x : !t, !t) outs(%zero : !t) -> !t
  %sum = shard.all_reduce sum %y on @m[x] : !t -> !t
  return %sum : !t
}
