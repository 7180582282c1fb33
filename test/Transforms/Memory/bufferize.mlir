// RUN: shard-opt %s --shard-bufferize | FileCheck %s --implicit-check-not=memref.alloc

!t = tensor<4xf32>

// CHECK-LABEL: func @donated(
// CHECK-SAME: attributes {shard.donors = array<i64: 0>}
// CHECK-NEXT: shard.call fill(%arg0)
// CHECK-NEXT: shard.call copy(%arg0, %arg1)
func.func @donated(%t: !t {shard.donate}) -> !t {
  %r = shard.call fill(%t) : (!t) -> !t
  return %r : !t
}

// The input is copied to the output, and updated there.
// CHECK-LABEL: func @kept(
// CHECK-SAME: attributes {shard.donors = array<i64: -1>}
// CHECK-NEXT: shard.call copy(%arg0, %arg1)
// CHECK-NEXT: shard.call fill(%arg1)
func.func @kept(%t: !t) -> !t {
  %r = shard.call fill(%t) : (!t) -> !t
  return %r : !t
}

// CHECK-LABEL: func @ones(
// CHECK: shard.call fill(%arg0) <count = 4, elementBytes = 4, bits = 1065353216>
func.func @ones() -> !t {
  %r = arith.constant dense<1.0> : !t
  return %r : !t
}

// A value that a loop updates in place, even if only sometimes, is not copied in each iteration.
// CHECK-LABEL: func @loop(
// CHECK: scf.for
// CHECK-NOT: shard.call copy(
// CHECK: shard.call copy(%arg0, %arg3)
func.func @loop(%t: !t {shard.donate}, %n: index, %go: i1) -> !t {
  %r = scf.for %k = %n to %n step %n iter_args(%state = %t) -> !t {
    %next = scf.if %go -> !t {
      %updated = shard.call fill(%state) : (!t) -> !t
      scf.yield %updated : !t
    } else {
      scf.yield %state : !t
    }
    scf.yield %next : !t
  }
  return %r : !t
}
