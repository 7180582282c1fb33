// A write into a collapsed table updates a donated one in place, in a loop too.
// RUN: shard-opt %s --shard-spmd-pipeline --shard-cpu-pipeline=rank=0 -o /dev/null \
// RUN:   --mlir-print-ir-after=shard-bufferize 2>&1 | FileCheck %s --implicit-check-not='call copy(%{{expand|alloc}}'

shard.mesh @m [x = 2]
#rows = #shard.sharding<@m, [shard(0)]>
!t = tensor<2000x4xf32>
!i = tensor<6x4xi64>
!u = tensor<6x4xf32>

// CHECK: shard.donors = array<i64: 0>
func.func @main(%t: !t {shard.sharding = #rows, shard.donate}, %i: !i {shard.sharding = #rows},
                %u: !u {shard.sharding = #rows}) -> !t {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c9 = arith.constant 9 : index
  %first = shard.index_put set %t[%i, %i], %u : !t, !i, !i, !u
  %last = scf.for %k = %c0 to %c9 step %c1 iter_args(%state = %first) -> !t {
    %next = shard.put_along sum %state[%i], %u dim 0 : !t, !i, !u
    scf.yield %next : !t
  }
  return %last : !t
}
