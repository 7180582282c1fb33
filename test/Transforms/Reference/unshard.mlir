// The reference shares nothing with the product.
// RUN: shard-opt %s --shard-unshard | FileCheck %s --implicit-check-not=shard.

shard.mesh @m [x = 2]

// CHECK: arith.extf {{.*}} tensor<8xf16> to tensor<8xf32>
// CHECK: scf.for
// CHECK: arith.addf {{.*}} : f32
// CHECK: arith.truncf {{.*}} tensor<8xf32> to tensor<8xf16>
func.func @f(%t: tensor<8xf16> {shard.sharding = #shard.sharding<@m, [shard(0)]>}, %i: tensor<3xi64>) -> tensor<8xf16> {
  %a = shard.getitem %t[%i] : tensor<8xf16>, tensor<3xi64> -> tensor<3xf16>
  %r = shard.index_add %t[%i], %a dim 0 : tensor<8xf16>, tensor<3xi64>, tensor<3xf16>
  return %r : tensor<8xf16>
}
