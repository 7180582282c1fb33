// RUN: shard-opt %s --shard-plan-workspace | FileCheck %s --implicit-check-not=memref.alloc

!b = memref<100xf32>

// The third buffer takes the place of the first. Each is rounded up to 256 bytes.
// CHECK-LABEL: func @chain(%arg0: memref<1024xi8>) attributes {shard.workspace_bytes = 1024 : i64}
// CHECK: arith.constant 0 : index
// CHECK: arith.constant 512 : index
// CHECK: arith.constant 0 : index
func.func @chain() {
  %a = memref.alloc() : !b
  %b = memref.alloc() : !b
  %c = memref.alloc() : !b
  shard.call fill(%a) : (!b) -> ()
  shard.call copy(%a, %b) : (!b, !b) -> ()
  shard.call copy(%b, %c) : (!b, !b) -> ()
  return
}

// CHECK-LABEL: func @view_keeps_its_buffer_alive(%arg0: memref<1024xi8>)
func.func @view_keeps_its_buffer_alive() {
  %a = memref.alloc() : !b
  %part = memref.subview %a[0] [2] [1] : !b to memref<2xf32, strided<[1]>>
  %b = memref.alloc() : !b
  shard.call copy(%part, %b) : (memref<2xf32, strided<[1]>>, !b) -> ()
  return
}

// The next iteration reads the first buffer again.
// CHECK-LABEL: func @loop(%arg0: index, %arg1: memref<1024xi8>)
func.func @loop(%n: index) {
  %a = memref.alloc() : !b
  scf.for %k = %n to %n step %n {
    shard.call fill(%a) : (!b) -> ()
    %b = memref.alloc() : !b
    shard.call fill(%b) : (!b) -> ()
  }
  return
}

// Two small buffers lie where a large one was, and the one that outlives all of them beyond it.
// CHECK-LABEL: func @gaps(%arg0: memref<1536xi8>)
// CHECK: arith.constant 1024 : index
// CHECK: arith.constant 0 : index
// CHECK: arith.constant 0 : index
// CHECK: arith.constant 512 : index
func.func @gaps() {
  %kept = memref.alloc() : !b
  %large = memref.alloc() : memref<256xf32>
  %a = memref.alloc() : !b
  %b = memref.alloc() : !b
  shard.call copy(%kept, %large) : (!b, memref<256xf32>) -> ()
  shard.call fill(%a) : (!b) -> ()
  shard.call take(%a, %b, %kept) : (!b, !b, !b) -> ()
  return
}
