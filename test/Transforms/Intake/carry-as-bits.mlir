// RUN: shard-opt %s --split-input-file --verify-diagnostics --shard-carry-as-bits | FileCheck %s

// CHECK-LABEL: func @copies(
// CHECK-SAME: tensor<4xi128> {shard.element_type = complex<f64>}
// CHECK-SAME: tensor<4xi8> {shard.element_type = ui8}
// CHECK: shard.getitem {{.*}} -> tensor<2xi128>
// CHECK: shard.index_add {{.*}} : tensor<4xi8>, tensor<2xi64>, tensor<2xi8>
func.func @copies(%z: tensor<4xcomplex<f64>>, %u: tensor<4xui8>, %i: tensor<2xi64>)
    -> (tensor<2xcomplex<f64>>, tensor<4xui8>) {
  %rows = shard.getitem %z[%i] : tensor<4xcomplex<f64>>, tensor<2xi64> -> tensor<2xcomplex<f64>>
  %terms = arith.constant dense<200> : tensor<2xui8>
  %sums = shard.index_add %u[%i], %terms dim 0 : tensor<4xui8>, tensor<2xi64>, tensor<2xui8>
  return %rows, %sums : tensor<2xcomplex<f64>>, tensor<4xui8>
}

// CHECK-LABEL: func @widens(
// CHECK: arith.shli
// CHECK: arith.extf {{.*}} : f16 to f32
func.func @widens(%q: tensor<4xf8E5M2>) -> tensor<4xf32> {
  %wide = arith.extf %q : tensor<4xf8E5M2> to tensor<4xf32>
  return %wide : tensor<4xf32>
}

// -----

func.func @f(%u: tensor<4xui8>, %i: tensor<4xi64>) {
  // expected-error @+1 {{takes the max of 'ui8', but needs signless integers}}
  %r = shard.index_put max %u[%i], %u : tensor<4xui8>, tensor<4xi64>, tensor<4xui8>
  return
}

// -----

func.func @f(%q: tensor<4xf8E4M3FN>) {
  // expected-error @+1 {{arith.addf is not supported on 'f8E4M3FN', whose bits can only be copied}}
  %r = arith.addf %q, %q : tensor<4xf8E4M3FN>
  return
}

// -----

// expected-error @+1 {{argument 0 has 'i128', but the widest integers are i64}}
func.func @f(%n: tensor<4xi128>) { return }
