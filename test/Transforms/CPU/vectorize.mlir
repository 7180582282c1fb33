// RUN: shard-opt %s --shard-vectorize | FileCheck %s --implicit-check-not=vector.load \
// RUN:   --implicit-check-not=scf.for

// The two loops are one of 35 steps, whose last 3 get a narrower vector.
// CHECK-LABEL: func @contiguous(
// CHECK: scf.for
// CHECK: vector.load {{.*}} vector<16xf32>
// CHECK: vector.load {{.*}} vector<3xf32>
func.func @contiguous(%a: memref<5x7xf32>, %b: memref<5x7xf32>) {
  linalg.copy ins(%a : memref<5x7xf32>) outs(%b : memref<5x7xf32>)
  return
}

// The lanes start from -0.0, and are halved into one.
// CHECK-LABEL: func @sum(
// CHECK: arith.constant -0.0
// CHECK: scf.for {{.*}} -> (vector<16xf32>)
// CHECK: vector.load
// CHECK: arith.addf {{.*}} : vector<8xf32>
// CHECK: arith.addf {{.*}} : vector<1xf32>
// CHECK: memref.store
func.func @sum(%a: memref<64xf32>, %sum: memref<f32>) {
  linalg.reduce { arith.addf } ins(%a : memref<64xf32>) outs(%sum : memref<f32>) dimensions = [0]
  return
}

// CHECK-LABEL: func @order_matters(
// CHECK: scf.for {{.*}} step %c32
// CHECK: scf.for {{.*}} step %c1
// CHECK: arith.subf {{.*}} : vector<1xf32>
func.func @order_matters(%a: memref<64xf32>, %rest: memref<f32>) {
  linalg.reduce { arith.subf } ins(%a : memref<64xf32>) outs(%rest : memref<f32>) dimensions = [0]
  return
}

// A buffer has a byte for each i1, but a vector only a bit.
// CHECK-LABEL: func @flags(
// CHECK: vector.load {{.*}} vector<9xi8>
// CHECK: vector.store {{.*}} vector<9xi8>
func.func @flags(%a: memref<9xi1>, %b: memref<9xi1>) {
  linalg.copy ins(%a : memref<9xi1>) outs(%b : memref<9xi1>)
  return
}

// CHECK-LABEL: func @unknown_stride(
// CHECK-NEXT: linalg.copy
func.func @unknown_stride(%a: memref<9xf32, strided<[?]>>, %b: memref<9xf32>) {
  linalg.copy ins(%a : memref<9xf32, strided<[?]>>) outs(%b : memref<9xf32>)
  return
}
