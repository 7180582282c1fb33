// RUN: shard-opt %s --shard-map-to-threads --shard-plan-workspace --shard-outline-kernels | FileCheck %s --implicit-check-not=scf.parallel --implicit-check-not=shardroute_kernel_2

// The parameters are the kernel, the blocks, their threads and the number of arguments.
// CHECK-LABEL: func @equal_kernels_are_shared(
// CHECK-COUNT-2: shard.call launch({{.*}} <blocks = 2, blockThreads = 256, arguments = 2>
func.func @equal_kernels_are_shared(%x: memref<100x3xf32>, %y: memref<100x3xf32>) {
  linalg.exp ins(%x : memref<100x3xf32>) outs(%y : memref<100x3xf32>)
  linalg.exp ins(%y : memref<100x3xf32>) outs(%x : memref<100x3xf32>)
  return
}

// The host moves the address, so that one kernel serves every iteration.
// CHECK-LABEL: func @slices_start_at_their_first_element(
// CHECK: scf.for
// CHECK: memref.extract_strided_metadata
// CHECK: shard.call launch({{.*}} <kernel = 1, blocks = 1, blockThreads = 32, arguments = 2>
func.func @slices_start_at_their_first_element(%value: i8, %y: memref<5x7xi8>) {
  %c0 = arith.constant 0 : index
  %c2 = arith.constant 2 : index
  %c7 = arith.constant 7 : index
  scf.for %k = %c0 to %c7 step %c2 {
    %column = memref.subview %y[0, %k] [5, 1] [1, 1] : memref<5x7xi8> to memref<5xi8, strided<[7], offset: ?>>
    linalg.fill ins(%value : i8) outs(%column : memref<5xi8, strided<[7], offset: ?>>)
  }
  return
}

// CHECK-LABEL: gpu.module
// CHECK: gpu.func @shardroute_kernel_0(%{{.*}}: memref<300xf32>, %{{.*}}: memref<300xf32>) kernel
// CHECK: %[[HAS_WORK:.*]] = arith.cmpi ult, %{{.*}}, %c300_i32
// CHECK: scf.if %[[HAS_WORK]]
// CHECK: gpu.func @shardroute_kernel_1(%{{.*}}: i8, %{{.*}}: memref<29xi8>) kernel
