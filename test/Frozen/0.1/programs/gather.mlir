// The smallest lookup, for the command lines. gather.o was compiled from it.
shard.mesh @m [x = ?]
#rows = #shard.sharding<@m, [shard(0)]>

func.func @main(%table: tensor<?x2xf32> {shard.sharding = #rows},
                %ids: tensor<?xi64> {shard.sharding = #rows, shard.invariant}) -> tensor<?x2xf32> {
  %rows = shard.getitem %table[%ids] : tensor<?x2xf32>, tensor<?xi64> -> tensor<?x2xf32>
  return %rows : tensor<?x2xf32>
}
