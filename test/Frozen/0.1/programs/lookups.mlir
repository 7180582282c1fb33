// The index ops, with an index that is cut and one that is replicated.
shard.mesh @m [x = ?]
#rows = #shard.sharding<@m, [shard(0)]>
#columns = #shard.sharding<@m, [shard(1)]>

func.func @main(%table: tensor<?x4xf32> {shard.sharding = #rows},
                %sums: tensor<?x4xf32> {shard.sharding = #rows, shard.donate},
                %ids: tensor<?x2xi64> {shard.sharding = #rows, shard.invariant},
                %wide: tensor<3x?xf64> {shard.sharding = #columns},
                %list: tensor<?xi32> {shard.invariant})
    -> (tensor<?x2x4xf32>, tensor<?x4xf32>, tensor<3x?xf64>, tensor<3x?xf64>) {
  %rows = shard.getitem %table[%ids] ignore -100
      : tensor<?x4xf32>, tensor<?x2xi64> -> tensor<?x2x4xf32>
  %added = shard.index_add %sums[%ids], %rows dim 0 wrap ignore -100
      : tensor<?x4xf32>, tensor<?x2xi64>, tensor<?x2x4xf32>
  %chosen = shard.index_select %wide[%list] dim 1 ignore 2
      : tensor<3x?xf64>, tensor<?xi32> -> tensor<3x?xf64>
  %all = shard.getitem %wide[%list] dim 1 : tensor<3x?xf64>, tensor<?xi32> -> tensor<3x?xf64>
  %grown = shard.index_add %wide[%list], %all dim 1
      : tensor<3x?xf64>, tensor<?xi32>, tensor<3x?xf64>
  return %rows, %added, %chosen, %grown
      : tensor<?x2x4xf32>, tensor<?x4xf32>, tensor<3x?xf64>, tensor<3x?xf64>
}
