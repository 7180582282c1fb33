// Reads and writes at computed positions become index ops, or inputs.
// RUN: shard-opt %s --shard-bind | FileCheck %s --implicit-check-not='tensor.extract %arg0'

shard.mesh @m [x = 2]
!table = tensor<8x12xf32>
#both = affine_map<(i, j) -> (i, j)>

// CHECK-LABEL: func @rows(
// CHECK-NEXT: %[[ROWS:.*]] = shard.getitem %arg0[%arg1] {shard.no_wrap}
// CHECK-NEXT: return %[[ROWS]]
func.func @rows(%t: !table, %ids: tensor<6xi32>) -> tensor<6x12xf32> {
  %e = tensor.empty() : tensor<6x12xf32>
  %r = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i)>, #both], iterator_types = ["parallel", "parallel"]}
      ins(%ids : tensor<6xi32>) outs(%e : tensor<6x12xf32>) {
  ^bb0(%id: i32, %out: f32):
    %i = arith.index_cast %id : i32 to index
    %j = linalg.index 1 : index
    %v = tensor.extract %t[%i, %j] : !table
    linalg.yield %v : f32
  } -> tensor<6x12xf32>
  return %r : tensor<6x12xf32>
}

// CHECK-LABEL: func @along(
// CHECK-NEXT: shard.take_along %arg0[%arg1] dim 1
func.func @along(%t: !table, %ids: tensor<8x3xi64>) -> tensor<8x3xf32> {
  %e = tensor.empty() : tensor<8x3xf32>
  %r = linalg.generic {indexing_maps = [#both, #both], iterator_types = ["parallel", "parallel"]}
      ins(%ids : tensor<8x3xi64>) outs(%e : tensor<8x3xf32>) {
  ^bb0(%id: i64, %out: f32):
    %i = linalg.index 0 : index
    %j = arith.index_cast %id : i64 to index
    %v = tensor.extract %t[%i, %j] : !table
    linalg.yield %v : f32
  } -> tensor<8x3xf32>
  return %r : tensor<8x3xf32>
}

// CHECK-LABEL: func @a_shift_is_a_map(
// CHECK-NOT: shard.
// CHECK: linalg.generic {{.*}} ins(%arg0 : tensor<8x12xf32>)
func.func @a_shift_is_a_map(%t: !table) -> tensor<8x10xf32> {
  %two = arith.constant 2 : index
  %r = tensor.generate {
  ^bb0(%i: index, %j: index):
    %k = arith.addi %j, %two : index
    %v = tensor.extract %t[%i, %k] : !table
    tensor.yield %v : f32
  } : tensor<8x10xf32>
  return %r : tensor<8x10xf32>
}

// CHECK-LABEL: func @a_flip_in_a_map(
// CHECK: shard.getitem %arg0[%{{.*}}] dim 1 {shard.no_wrap}
func.func @a_flip_in_a_map(%t: !table) -> !table {
  %e = tensor.empty() : !table
  %r = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, 11 - j)>, #both], iterator_types = ["parallel", "parallel"]}
      ins(%t : !table) outs(%e : !table) {
  ^bb0(%v: f32, %out: f32):
    linalg.yield %v : f32
  } -> !table
  return %r : !table
}

// CHECK-LABEL: func @an_update_of_whole_rows(
// CHECK-NOT: shard.getitem
// CHECK: shard.index_put set %arg0[%{{.*}}], %arg1 :
func.func @an_update_of_whole_rows(%t: !table, %new: tensor<2x12xf32>, %step: tensor<i64>) -> !table {
  %number = tensor.extract %step[] : tensor<i64>
  %at = arith.index_cast %number : i64 to index
  %r = tensor.insert_slice %new into %t[%at, 0] [2, 12] [1, 1] : tensor<2x12xf32> into !table
  return %r : !table
}
