// RUN: shard-opt %s --shard-vjp | FileCheck %s

shard.mesh @m [x = 2]
!t = tensor<4xf32>

// CHECK-LABEL: func @a_loop_keeps_what_its_adjoint_reads(
// CHECK: scf.for {{.*}} -> (tensor<4xf32>, tensor<3x4xf32>)
// CHECK: scf.for {{.*}} iter_args(%{{.*}} = %arg1) -> (tensor<4xf32>)
// CHECK: tensor.extract_slice {{.*}} : tensor<3x4xf32> to tensor<4xf32>
// CHECK: math.cos
func.func @a_loop_keeps_what_its_adjoint_reads(%x: !t) -> !t {
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %y = scf.for %i = %c1 to %c4 step %c1 iter_args(%a = %x) -> !t {
    %b = math.sin %a : !t
    scf.yield %b : !t
  }
  return %y : !t
}

// CHECK-LABEL: func @a_linear_loop_keeps_nothing(
// CHECK-COUNT-2: scf.for {{.*}} -> (tensor<4xf32>) {
func.func @a_linear_loop_keeps_nothing(%x: !t) -> !t {
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %y = scf.for %i = %c1 to %c4 step %c1 iter_args(%a = %x) -> !t {
    %b = arith.addf %a, %a : !t
    scf.yield %b : !t
  }
  return %y : !t
}
