// RUN: shard-opt %s --shard-outline-loops | FileCheck %s --implicit-check-not=linalg.

!b = memref<7xf32>

// Equal ops share a function, which has its constants and takes all other values.
// CHECK-LABEL: func @main(
// CHECK: call @shardroute_loops_1(%arg0, %arg1)
// CHECK-NEXT: call @shardroute_loops_1(%arg1, %arg0)
// CHECK-NEXT: call @shardroute_loops_2(%arg0)
// CHECK-NEXT: call @shardroute_loops_3(%arg2, %arg0)
// CHECK-LABEL: func @views(
// CHECK-COUNT-2: call @shardroute_loops_4(
// CHECK-LABEL: func @taps(
// CHECK-NEXT: call @shardroute_loops_5(%arg0, %arg1)
// CHECK-NEXT: call @shardroute_loops_5(%arg0, %arg0)
// CHECK: func private @shardroute_loops_1(
// CHECK-NEXT: linalg.copy
// CHECK: func private @shardroute_loops_2(
// CHECK-NEXT: arith.constant 1.0
// CHECK-NEXT: linalg.fill
// CHECK: func private @shardroute_loops_3(
// CHECK-NEXT: linalg.fill ins(%arg0 : f32)
// CHECK: func private @shardroute_loops_4({{.*}}offset: ?
// CHECK-NEXT: linalg.copy
// CHECK: func private @shardroute_loops_5(
// CHECK-NEXT: linalg.mul ins(%arg0, %arg0 : {{.*}}) outs(%arg1 :
func.func @main(%a: !b, %b: !b, %given: f32) {
  %one = arith.constant 1.0 : f32
  linalg.copy ins(%a : !b) outs(%b : !b)
  linalg.copy ins(%b : !b) outs(%a : !b)
  linalg.fill ins(%one : f32) outs(%a : !b)
  linalg.fill ins(%given : f32) outs(%a : !b)
  return
}

// So do ops on views that differ only in where they start.
!front = memref<7xf32, strided<[1], offset: 1>>
!back = memref<7xf32, strided<[1], offset: 9>>
func.func @views(%a: !b, %front: !front, %back: !back) {
  linalg.copy ins(%a : !b) outs(%front : !front)
  linalg.copy ins(%a : !b) outs(%back : !back)
  return
}

// A buffer that is read twice is passed once, but an output has an argument of its own.
func.func @taps(%a: !b, %b: !b) {
  linalg.mul ins(%a, %a : !b, !b) outs(%b : !b)
  linalg.mul ins(%a, %a : !b, !b) outs(%a : !b)
  return
}
