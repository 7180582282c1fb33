// RUN: shard-opt %s --shard-widen-sums | FileCheck %s --check-prefixes=CHECK,NARROW
// RUN: shard-opt %s --shard-widen-sums=accumulator=f64 | FileCheck %s --check-prefixes=CHECK,WIDE

// CHECK-LABEL: func @halves(
// CHECK-NEXT: arith.extf %arg1 : tensor<f16> to tensor<f32>
// CHECK: arith.addf {{.*}} : f32
// CHECK: arith.truncf {{.*}} : tensor<f32> to tensor<f16>
func.func @halves(%x: tensor<7xf16>, %s: tensor<f16>) -> tensor<f16> {
  %r = linalg.reduce { arith.addf } ins(%x : tensor<7xf16>) outs(%s : tensor<f16>) dimensions = [0]
  return %r : tensor<f16>
}

// CHECK-LABEL: func @singles(
// NARROW-NOT: f64
// WIDE: arith.addf {{.*}} : f64
func.func @singles(%x: tensor<7xf32>, %s: tensor<f32>) -> tensor<f32> {
  %r = linalg.reduce { arith.addf } ins(%x : tensor<7xf32>) outs(%s : tensor<f32>) dimensions = [0]
  return %r : tensor<f32>
}

// CHECK-LABEL: func @a_maximum_is_exact(
// CHECK-NOT: extf
func.func @a_maximum_is_exact(%x: tensor<7xf16>, %s: tensor<f16>) -> tensor<f16> {
  %r = linalg.reduce { arith.maximumf } ins(%x : tensor<7xf16>) outs(%s : tensor<f16>)
      dimensions = [0]
  return %r : tensor<f16>
}
