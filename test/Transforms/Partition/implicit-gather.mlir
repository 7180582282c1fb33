// RUN: shard-opt %s --shard-partition --verify-diagnostics -o /dev/null
// RUN: not shard-opt %s --shard-spmd-pipeline=no-implicit-gather 2>&1 | FileCheck %s

shard.mesh @m [x = 3]
#rows = #shard.sharding<@m, [shard(0)]>
#each = affine_map<(i) -> (i)>

// CHECK: error: linalg.generic reads a tensor within its body, {{.*}} ask for this one with shard.redistribute
func.func @under_a_guard(%a: tensor<90xf32> {shard.sharding = #rows}) -> tensor<90xf32> {
  %last = arith.constant 89 : index
  // expected-warning @+1 {{linalg.generic reads a tensor within its body, so each rank assembles 360 bytes of 'tensor<90xf32>', which is shard(0)}}
  %r = linalg.generic {indexing_maps = [#each], iterator_types = ["parallel"]} outs(%a : tensor<90xf32>) {
  ^bb0(%old: f32):
    %i = linalg.index 0 : index
    %inside = arith.cmpi ult, %i, %last : index
    %element = scf.if %inside -> f32 {
      %read = tensor.extract %a[%i] : tensor<90xf32>
      scf.yield %read : f32
    } else {
      scf.yield %old : f32
    }
    linalg.yield %element : f32
  } -> tensor<90xf32>
  return %r : tensor<90xf32>
}

func.func @product(%a: tensor<90xf32> {shard.sharding = #rows}, %start: tensor<f32>) -> tensor<f32> {
  // expected-warning @+1 {{linalg.reduce has no sharding rule for a cut of dimension 0, so each rank assembles 360 bytes}}
  %r = linalg.reduce { arith.mulf } ins(%a : tensor<90xf32>) outs(%start : tensor<f32>) dimensions = [0]
  return %r : tensor<f32>
}

func.func @pad_with_positions(%a: tensor<90xi64> {shard.sharding = #rows}) -> tensor<91xi64> {
  // expected-warning @+1 {{tensor.pad has no sharding rule, so each rank assembles 720 bytes}}
  %r = tensor.pad %a low[1] high[0] {
  ^bb0(%i: index):
    %number = arith.index_cast %i : index to i64
    tensor.yield %number : i64
  } : tensor<90xi64> to tensor<91xi64>
  return %r : tensor<91xi64>
}

func.func @asked_for(%a: tensor<90xf32> {shard.sharding = #rows}, %start: tensor<f32>) -> tensor<f32> {
  %whole = shard.redistribute %a to #shard.sharding<@m, [replicate]> : tensor<90xf32>
  %r = linalg.reduce { arith.mulf } ins(%whole : tensor<90xf32>) outs(%start : tensor<f32>) dimensions = [0]
  return %r : tensor<f32>
}
