// REQUIRES: cuda
// DEFINE: %{outlined} = shard-opt %s --shard-bufferize --shard-map-to-threads --shard-plan-workspace --shard-outline-kernels
// RUN: %{outlined} --shard-place-on-device | FileCheck %s --implicit-check-not=gpu.module --implicit-check-not=.extern
// RUN: not %{outlined} --shard-place-on-device=libdevice=%t/none.bc 2>&1 | FileCheck %s --check-prefix=MISSING

// CHECK-LABEL: func @main_prepare(
// CHECK-DAG: shard.call load(
// CHECK-DAG: shard.call upload(
// CHECK-DAG: shard.call upload(

// CHECK-LABEL: func @main(
// CHECK-NOT: memref.get_global
// CHECK-NOT: shard.call "{{(up)?}}load"
// CHECK: shard.call launch(
func.func @main(%x: tensor<3xf32>) -> tensor<3xf32> {
  %weights = arith.constant dense<[1.0, 2.0, 3.0]> : tensor<3xf32>
  %powers = math.powf %x, %weights : tensor<3xf32>
  return %powers : tensor<3xf32>
}

// The constants of a backward function come with those of its forward function.
// CHECK-LABEL: func @backward(
// CHECK-NOT: memref.get_global
// CHECK: shard.call launch(
func.func @backward(%x: tensor<2xf32>) -> tensor<2xf32> attributes {shard.forward = @main} {
  %weights = arith.constant dense<[4.0, 5.0]> : tensor<2xf32>
  %products = arith.mulf %x, %weights : tensor<2xf32>
  return %products : tensor<2xf32>
}

// CHECK: llvm.mlir.global private constant @shardroute_ptx("{{.*}}.target sm_80{{.*}}.entry shardroute_kernel_0({{.*}}ld.global{{.*}}\00")
// MISSING: a kernel calls __nv_powf, but libdevice cannot be read from {{.*}}none.bc
