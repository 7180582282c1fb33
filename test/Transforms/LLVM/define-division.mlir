// RUN: shard-opt %s --shard-define-division | FileCheck %s

// CHECK-LABEL: func @by_anything(
// CHECK: %[[ZERO:.*]] = arith.cmpi eq, %arg1, %c0_i32
// CHECK: %[[DIVIDEND:.*]] = arith.select %[[ZERO]], %c0_i32, %arg0
// CHECK: %[[DIVISOR:.*]] = arith.select %[[ZERO]], %c1_i32, %arg1
// CHECK: arith.divui %[[DIVIDEND]], %[[DIVISOR]]
func.func @by_anything(%a: i32, %b: i32) -> i32 {
  %r = arith.divui %a, %b : i32
  return %r : i32
}

// CHECK-LABEL: func @by_three(
// CHECK-NOT: arith.select
func.func @by_three(%a: i32) -> i32 {
  %three = arith.constant 3 : i32
  %r = arith.divsi %a, %three : i32
  return %r : i32
}
