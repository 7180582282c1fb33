// A redistribution is a named collective where it can be, and one `reshard` elsewhere.
// RUN: shard-opt %s --shard-partition | FileCheck %s --implicit-check-not='on @m' --implicit-check-not=shard.reshard

shard.mesh @m [x = 2, y = 3]
#whole = #shard.sharding<@m, [replicate, replicate]>
#nested = #shard.sharding<@m, [shard(0), shard(0)]>
#blocks = #shard.sharding<@m, [shard(0), shard(1)]>
#root = #shard.sharding<@m, [root(1), root(2)]>
!t = tensor<10x12xf32>

// CHECK-LABEL: func @scatter(
// CHECK: shard.scatter {{.*}} on @m[x, y] root 5 dim 0 sizes [2, 2, 1, 2, 2, 1]
func.func @scatter(%a: !t {shard.sharding = #root}) -> (!t {shard.sharding = #nested}) { return %a : !t }

// CHECK-LABEL: func @ragged_scatter(
// CHECK: shard.scatter {{.*}} on @m[y] root 2 dim 0 sizes [3, 0, 7]
func.func @ragged_scatter(%a: !t {shard.sharding = #shard.sharding<@m, [shard(1), root(2)]>})
    -> (!t {shard.sharding = #shard.sharding<@m, [shard(1), shard(0, sizes = [3, 0, 7])]>}) { return %a : !t }

// CHECK-LABEL: func @broadcast(
// CHECK: shard.broadcast {{.*}} on @m[x, y] root 5
func.func @broadcast(%a: !t {shard.sharding = #root}) -> (!t {shard.sharding = #whole}) { return %a : !t }

// CHECK-LABEL: func @gather(
// CHECK: shard.gather {{.*}} on @m[x, y] root 5 dim 0
func.func @gather(%a: !t {shard.sharding = #nested}) -> (!t {shard.sharding = #root}) { return %a : !t }

// CHECK-LABEL: func @all_gather_in_nesting_order(
// CHECK: shard.all_gather {{.*}} on @m[y, x] dim 0 sizes [2, 2, 2, 2, 1, 1]
func.func @all_gather_in_nesting_order(%a: !t {shard.sharding = #shard.sharding<@m, [shard(0), shard(0)], order = [1, 0]>})
    -> (!t {shard.sharding = #whole}) { return %a : !t }

// CHECK-LABEL: func @all_to_all(
// CHECK: shard.all_to_all {{.*}} on @m[y] from 1 sizes [4, 4, 4] to 0 sizes [2, 2, 1]
func.func @all_to_all(%a: !t {shard.sharding = #blocks}) -> (!t {shard.sharding = #nested}) { return %a : !t }

// CHECK-LABEL: func @reduce_scatter(
// CHECK: shard.reduce_scatter sum {{.*}} on @m[x, y] dim 0
func.func @reduce_scatter(%a: !t {shard.sharding = #shard.sharding<@m, [partial(sum), partial(sum)]>})
    -> (!t {shard.sharding = #nested}) { return %a : !t }

// CHECK-LABEL: func @transposed_blocks(
// CHECK-NEXT: shard.reshard
func.func @transposed_blocks(%a: !t {shard.sharding = #blocks})
    -> (!t {shard.sharding = #shard.sharding<@m, [shard(1), shard(0)]>}) { return %a : !t }

// CHECK-LABEL: func @other_order(
// CHECK-NEXT: shard.reshard
func.func @other_order(%a: !t {shard.sharding = #nested})
    -> (!t {shard.sharding = #shard.sharding<@m, [shard(0), shard(0)], order = [1, 0]>}) { return %a : !t }

// CHECK-LABEL: func @zigzag(
// CHECK-NEXT: shard.reshard
func.func @zigzag(%a: !t {shard.sharding = #blocks})
    -> (!t {shard.sharding = #shard.sharding<@m, [shard(0), zigzag(1)]>}) { return %a : !t }
