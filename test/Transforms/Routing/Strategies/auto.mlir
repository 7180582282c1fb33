// `auto` follows the backend's costs, and says why.
// DEFINE: %{options} =
// DEFINE: %{says} = shard-opt %s --shard-spmd-pipeline="explain %{options}" 2>&1 >/dev/null | FileCheck %s --check-prefix

// RUN: %{says} SHARED
// REDEFINE: %{options} = backend=mpi-shared
// RUN: %{says} SHARED
// SHARED-COUNT-3: gather by the strategy direct, because none costs less

// Without shared tensors, direct would copy the whole shard in each call.
// REDEFINE: %{options} = backend=mpi-node
// RUN: %{says} NODE
// NODE: gather by the strategy bucketed,
// NODE: gather by the strategy planned,
// NODE: gather by the strategy direct,

// REDEFINE: %{options} = backend=mpi
// RUN: %{says} APART
// APART: gather by the strategy bucketed, because none costs less
// APART-NEXT: direct: does not apply: {{.*}}cannot map each other's memory
// APART-NEXT: planned: does not apply: the index is not invariant
// APART-NEXT: bucketed: about {{[0-9.]+}} us: 2 collectives,
// APART-NEXT: padded: about {{[0-9.]+}} us: 2 collectives, 1585152 bytes reach a rank,
// APART-NEXT: all_gather: about {{[0-9.]+}} us: 1 collective, 384000000 bytes reach a rank,
// APART: gather by the strategy planned, because none costs less; the costs are for all 2 ops with this index
// APART: planned: {{.*}} at most {{[0-9]+}} bytes of workspace
// APART: add by the strategy planned,
// APART: gather by the strategy all_gather,

// So few rows do not pay for the launches that fill buckets.
// REDEFINE: %{options} = backend=cuda-nccl
// RUN: %{says} NCCL
// NCCL: gather by the strategy padded, because none costs less

// REDEFINE: %{options} = backend=cuda
// RUN: %{says} WINDOWS
// WINDOWS: gather by the strategy direct, because none costs less
// REDEFINE: %{options} = backend=cuda ranks-per-node=2
// RUN: %{says} RAILS
// RAILS: direct: {{.*}}; 528384 bytes come from other nodes, in 2 messages

// NCCL moves three whole buckets of 320 requests and rows.
// REDEFINE: %{options} = backend=cuda capacity-factor=1.25
// RUN: %{says} FACTOR
// FACTOR: bucketed: {{.*}} 495360 bytes reach a rank

// REDEFINE: %{options} = backend=mpi workspace-limit=3000000
// RUN: %{says} LIMIT
// LIMIT: gather by the strategy bucketed, because none that fits the workspace limit costs less
// LIMIT: bucketed: {{.*}} bytes of workspace{{$}}
// LIMIT-NEXT: padded: {{.*}} bytes of workspace, over the limit

// REDEFINE: %{options} = backend=mpi-node workspace-limit=0
// RUN: %{says} NOTHING
// NOTHING: gather by the strategy bucketed, because none needs less workspace

// REDEFINE: %{options} = strategy=padded workspace-limit=0
// RUN: %{says} FORCED
// FORCED-COUNT-4: by the strategy padded, because it was asked for

shard.mesh @m [x = 4]
#rows = #shard.sharding<@m, [shard(0)]>
!large = tensor<1000000x128xf32>
!small = tensor<16x128xf32>
!i = tensor<4096xi64>
!a = tensor<4096x128xf32>

func.func @varying_index(%t: !large {shard.sharding = #rows}, %i: !i {shard.sharding = #rows}) -> !a {
  %a = shard.getitem %t[%i] : !large, !i -> !a
  return %a : !a
}

func.func @fixed_index(%t: !large {shard.sharding = #rows}, %i: !i {shard.sharding = #rows, shard.invariant}) -> !large {
  %a = shard.getitem %t[%i] : !large, !i -> !a
  %r = shard.index_add %t[%i], %a dim 0 : !large, !i, !a
  return %r : !large
}

func.func @small_table(%t: !small {shard.sharding = #rows}, %i: !i {shard.sharding = #rows}) -> !a {
  %a = shard.getitem %t[%i] : !small, !i -> !a
  return %a : !a
}
