// RUN: shard-opt %s --shard-spmd-pipeline="ranks=2 strategy=direct" --shard-relay-rows | shard-opt \
// RUN:   | FileCheck %s --implicit-check-not=shard.peer_

shard.mesh @m [x = ?]
#rows = #shard.sharding<@m, [shard(0)]>
!few = tensor<10x64xf32>
!many = tensor<30000x64xf32>
!edges = tensor<20000xi64>
!messages = tensor<20000x64xf32>

// CHECK-LABEL: func @relayed(
// CHECK: shard.peer_relay %arg0[%{{.*}}], %arg1[%{{.*}}] on @m[x] dim 0 rows [15000, 15000]
// CHECK-SAME: from [5, 5] requests [10000, 10000] wrap widen :
func.func @relayed(%to: !many {shard.sharding = #rows}, %from: !few {shard.sharding = #rows},
                   %i: !edges {shard.sharding = #rows}) -> !many {
  %m = shard.getitem %from[%i] : !few, !edges -> !messages
  %r = shard.index_add %to[%i], %m dim 0 : !many, !edges, !messages
  return %r : !many
}

// CHECK-LABEL: func @messages_are_a_result(
// CHECK: shard.peer_take
// CHECK: shard.peer_add
func.func @messages_are_a_result(%t: !few {shard.sharding = #rows},
                                 %i: !edges {shard.sharding = #rows}) -> (!few, !messages) {
  %m = shard.getitem %t[%i] : !few, !edges -> !messages
  %r = shard.index_add %t[%i], %m dim 0 : !few, !edges, !messages
  return %r, %m : !few, !messages
}

// CHECK-LABEL: func @table_is_larger_than_the_messages(
// CHECK: shard.peer_take
// CHECK: shard.peer_add
func.func @table_is_larger_than_the_messages(%t: !many {shard.sharding = #rows, shard.donate},
                                             %i: !edges {shard.sharding = #rows}) -> !many {
  %m = shard.getitem %t[%i] : !many, !edges -> !messages
  %r = shard.index_add %t[%i], %m dim 0 : !many, !edges, !messages
  return %r : !many
}
