// Looks up rows of an embedding table that is split by rows. Each rank brings as many ids as it
// likes, and gets its own rows back in order. The id -1 is padding, and gives zeros.
shard.mesh @m [x = ?]

func.func @main(%table: tensor<?x16xf32> {shard.sharding = #shard.sharding<@m, [shard(0)]>},
                %ids: tensor<?xi64> {shard.sharding = #shard.sharding<@m, [shard(0, sizes = ?)]>})
    -> tensor<?x16xf32> {
  %rows = shard.index_select %table[%ids] dim 0 ignore -1
      : tensor<?x16xf32>, tensor<?xi64> -> tensor<?x16xf32>
  return %rows : tensor<?x16xf32>
}
