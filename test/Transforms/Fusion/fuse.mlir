// RUN: shard-opt %s --shard-fuse | FileCheck %s --implicit-check-not=linalg.generic \
// RUN:   --implicit-check-not=linalg.fill

!m = tensor<5x12xf32>
!v = tensor<5xf32>

// CHECK-LABEL: func @chain_into_a_reduction(
// CHECK: linalg.generic {{.*}} ["parallel", "reduction"]} ins(%arg0, %arg1 :
// CHECK: arith.subf
// CHECK-NEXT: math.exp
// CHECK-NEXT: arith.addf
func.func @chain_into_a_reduction(%x: !m, %peak: !v, %start: !v) -> !v {
  %empty = tensor.empty() : !m
  %wide = linalg.broadcast ins(%peak : !v) outs(%empty : !m) dimensions = [1]
  %shifted = arith.subf %x, %wide : !m
  %terms = math.exp %shifted : !m
  %r = linalg.reduce { arith.addf } ins(%terms : !m) outs(%start : !v) dimensions = [1]
  return %r : !v
}

// CHECK-LABEL: func @short_sum_is_unrolled(
// CHECK: linalg.generic {{.*}} ["parallel"]}
// CHECK-COUNT-3: arith.addf
// CHECK-NEXT: arith.divf
func.func @short_sum_is_unrolled(%x: tensor<5x3xf32>) -> !v {
  %zeros = arith.constant dense<0.0> : !v
  %threes = arith.constant dense<3.0> : !v
  %sums = linalg.reduce { arith.addf } ins(%x : tensor<5x3xf32>) outs(%zeros : !v) dimensions = [1]
  %r = arith.divf %sums, %threes : !v
  return %r : !v
}

// CHECK-LABEL: func @through_a_slice(
// CHECK: linalg.generic
// CHECK-NEXT: ^bb0
// CHECK-NEXT: math.exp
// CHECK-NEXT: arith.negf
func.func @through_a_slice(%x: !m) -> !v {
  %all = math.exp %x : !m
  %column = tensor.extract_slice %all[0, 7] [5, 1] [1, 1] : !m to !v
  %r = arith.negf %column : !v
  return %r : !v
}

// CHECK-LABEL: func @not_computed_again_for_each_column(
// CHECK: linalg.generic
// CHECK: math.exp
// CHECK: linalg.generic
// CHECK: arith.mulf
func.func @not_computed_again_for_each_column(%x: !m, %y: !v) -> !m {
  %factors = math.exp %y : !v
  %empty = tensor.empty() : !m
  %wide = linalg.broadcast ins(%factors : !v) outs(%empty : !m) dimensions = [1]
  %r = arith.mulf %x, %wide : !m
  return %r : !m
}

// CHECK-LABEL: func @not_moved_into_a_loop(
// CHECK: linalg.generic
// CHECK: math.exp
// CHECK: scf.for
// CHECK: linalg.generic
func.func @not_moved_into_a_loop(%x: !v, %n: index) -> !v {
  %step = math.exp %x : !v
  %r = scf.for %k = %n to %n step %n iter_args(%sum = %x) -> !v {
    %next = arith.addf %sum, %step : !v
    scf.yield %next : !v
  }
  return %r : !v
}

// CHECK-LABEL: func @sum_of_nothing(
// CHECK-NEXT: return %arg1
func.func @sum_of_nothing(%x: tensor<5x0xf32>, %start: !v) -> !v {
  %r = linalg.reduce { arith.addf } ins(%x : tensor<5x0xf32>) outs(%start : !v) dimensions = [1]
  return %r : !v
}
