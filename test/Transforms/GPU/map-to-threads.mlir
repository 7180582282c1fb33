// RUN: shard-opt %s --shard-map-to-threads --cse | FileCheck %s --implicit-check-not=linalg --implicit-check-not=memref.alloc --implicit-check-not=gpu.shuffle

// Neighbouring threads take neighbouring elements, whichever loop that is.
// CHECK-LABEL: func @contiguous_dimension_is_fastest(
// CHECK-DAG: %[[END:.*]] = arith.constant 15 : index
// CHECK: scf.parallel ({{.*}}) to (%[[END]])
// CHECK: %[[THREE:.*]] = arith.constant 3 : i32
// CHECK: %[[LOW:.*]] = arith.remui %{{.*}}, %[[THREE]]
// CHECK: %[[COLUMN:.*]] = arith.index_castui %[[LOW]]
// CHECK: memref.load %arg0[%{{.*}}, %[[COLUMN]]]
// CHECK: memref.store %{{.*}}, %arg1[%{{.*}}, %[[COLUMN]]]
#turned = affine_map<(i, j) -> (j, i)>
func.func @contiguous_dimension_is_fastest(%x: memref<5x3xf32>, %y: memref<5x3xf32>) {
  linalg.generic {indexing_maps = [#turned, #turned], iterator_types = ["parallel", "parallel"]}
      ins(%x : memref<5x3xf32>) outs(%y : memref<5x3xf32>) {
  ^body(%a: f32, %b: f32):
    linalg.yield %a : f32
  }
  return
}

// Three tiles of 16 cover the result's rows of 40.
// CHECK-LABEL: func @transpose_is_tiled(
// CHECK-DAG: %[[END:.*]] = arith.constant 2400 : index
// CHECK: scf.parallel ({{.*}}) to (%[[END]])
// CHECK: %[[WITHIN:.*]] = arith.cmpi ult, %{{.*}}, %c40_i32
// CHECK: scf.if %[[WITHIN]]
// CHECK: memref.store
func.func @transpose_is_tiled(%x: memref<40x50xf32>, %y: memref<50x40xf32>) {
  linalg.transpose ins(%x : memref<40x50xf32>) outs(%y : memref<50x40xf32>) permutation = [1, 0]
  return
}

// Eight lanes share a row in two whole rounds and a part, and one adds their total to the result.
// CHECK-LABEL: func @rows_are_summed_within_a_warp(
// CHECK: scf.for %{{.*}} to %c2_i32 step %c1_i32
// CHECK: scf.for %{{.*}} = %{{.*}} to %c20_i32 step %c8_i32
// CHECK-COUNT-3: gpu.shuffle xor
// CHECK: scf.if
// CHECK: memref.load %arg1
// CHECK: memref.store %{{.*}}, %arg1
// CHECK-NOT: scf.parallel
func.func @rows_are_summed_within_a_warp(%x: memref<7x20xf32>, %y: memref<7xf32>) {
  linalg.reduce { arith.addf } ins(%x : memref<7x20xf32>) outs(%y : memref<7xf32>) dimensions = [1]
  return
}

// CHECK-LABEL: func @long_columns_take_two_stages(
// CHECK: %[[PARTIAL:.*]] = memref.alloc() : memref<16x64xi32>
// CHECK: scf.parallel
// CHECK: scf.for %{{.*}} to %c600_i32 step %c16_i32
// CHECK: memref.store %{{.*}}, %[[PARTIAL]]
// CHECK: scf.parallel
// CHECK: memref.load %arg1
// CHECK: memref.load %[[PARTIAL]]
// CHECK: memref.store %{{.*}}, %arg1
func.func @long_columns_take_two_stages(%x: memref<600x64xi32>, %y: memref<64xi32>) {
  linalg.reduce { arith.maxsi } ins(%x : memref<600x64xi32>) outs(%y : memref<64xi32>) dimensions = [0]
  return
}

// CHECK-LABEL: func @order_is_kept_where_it_matters(
// CHECK: scf.parallel ({{.*}}) to (%c1)
// CHECK: scf.for %{{.*}} to %c9000_i32 step %c1_i32
// CHECK: arith.subf
// CHECK-NOT: scf.parallel
func.func @order_is_kept_where_it_matters(%x: memref<9000xf32>, %y: memref<f32>) {
  linalg.reduce { arith.subf } ins(%x : memref<9000xf32>) outs(%y : memref<f32>) dimensions = [0]
  return
}

// CHECK-LABEL: func @large_counts_take_64_bits(
// CHECK: arith.remui {{.*}} : i64
func.func @large_counts_take_64_bits(%one: f32, %y: memref<1000000000x3xf32>) {
  linalg.fill ins(%one : f32) outs(%y : memref<1000000000x3xf32>)
  return
}

// CHECK-LABEL: func @nothing_is_launched_for_no_elements(
// CHECK-NEXT: return
func.func @nothing_is_launched_for_no_elements(%one: f32, %y: memref<0x3xf32>) {
  linalg.fill ins(%one : f32) outs(%y : memref<0x3xf32>)
  return
}

// CHECK-LABEL: func @scalars_stay_on_the_device(
// CHECK: %[[CELL:.*]] = memref.alloc() : memref<f32>
// CHECK: scf.parallel
// CHECK-NEXT: memref.load %arg0[]
// CHECK-NEXT: %[[ROOT:.*]] = math.sqrt
// CHECK-NEXT: memref.store %[[ROOT]], %[[CELL]][]
// CHECK: scf.parallel
// CHECK-NEXT: %[[READ:.*]] = memref.load %[[CELL]][]
// CHECK: memref.store %[[READ]], %arg1
func.func @scalars_stay_on_the_device(%x: memref<f32>, %y: memref<9xf32>) {
  %read = memref.load %x[] : memref<f32>
  %root = math.sqrt %read : f32
  linalg.fill ins(%root : f32) outs(%y : memref<9xf32>)
  return
}
