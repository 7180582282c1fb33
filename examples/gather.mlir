shard.mesh @m [x = ?]
#rows = #shard.sharding<@m, [shard(0)]>

func.func @main(%table: tensor<?x4xf32> {shard.sharding = #rows},
                %index: tensor<?xi64> {shard.sharding = #rows}) -> tensor<?x4xf32> {
  %rows = shard.getitem %table[%index] : tensor<?x4xf32>, tensor<?xi64> -> tensor<?x4xf32>
  return %rows : tensor<?x4xf32>
}
