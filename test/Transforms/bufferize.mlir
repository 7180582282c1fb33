// RUN: shard-opt %s --shard-bufferize | FileCheck %s --implicit-check-not=memref.alloc

!t = tensor<4xf32>

// CHECK-LABEL: func @donated(
// CHECK-SAME: attributes {shard.donors = array<i64: 0>}
// CHECK-NEXT: shard.call "update"(%arg0)
// CHECK-NEXT: shard.call "copy"(%arg0, %arg1)
func.func @donated(%t: !t {shard.donate}) -> !t {
  %r = shard.call "update"(%t) writes [0] params [] : (!t) -> !t
  return %r : !t
}

// The input is copied to the output, and updated there.
// CHECK-LABEL: func @kept(
// CHECK-SAME: attributes {shard.donors = array<i64: -1>}
// CHECK-NEXT: shard.call "copy"(%arg0, %arg1)
// CHECK-NEXT: shard.call "update"(%arg1)
func.func @kept(%t: !t) -> !t {
  %r = shard.call "update"(%t) writes [0] params [] : (!t) -> !t
  return %r : !t
}

// CHECK-LABEL: func @ones(
// CHECK: shard.call "fill"(%arg0) writes [0] params [4, 4, 1065353216]
func.func @ones() -> !t {
  %r = arith.constant dense<1.0> : !t
  return %r : !t
}
