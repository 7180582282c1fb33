// A training step in small: gathers rows, adds them back in place, and reads two fixed rows.
shard.mesh @m [x = ?]
#rows = #shard.sharding<@m, [shard(0)]>

func.func @main(%table: tensor<?x3xf32> {shard.sharding = #rows, shard.donate},
                %index: tensor<?xi64> {shard.sharding = #rows})
    -> (tensor<?x3xf32>, tensor<2x3xf32>) {
  %ends = arith.constant dense<[-1, 0]> : tensor<2xi32>
  %read = shard.getitem %table[%ends] : tensor<?x3xf32>, tensor<2xi32> -> tensor<2x3xf32>
  %rows = shard.getitem %table[%index] : tensor<?x3xf32>, tensor<?xi64> -> tensor<?x3xf32>
  %sums = shard.index_add %table[%index], %rows dim 0 wrap
      : tensor<?x3xf32>, tensor<?xi64>, tensor<?x3xf32>
  return %sums, %read : tensor<?x3xf32>, tensor<2x3xf32>
}
