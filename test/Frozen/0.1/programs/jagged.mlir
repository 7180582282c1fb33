// The jagged exchange, plain and with every option.
shard.mesh @m [x = 2]

func.func @main(%lengths: tensor<3x2xi64>, %values: tensor<8xi64>, %weights: tensor<8xf32>)
    -> (tensor<?xi64>, tensor<?xi64>, tensor<?xi32>, tensor<12xi64>, tensor<12xf32>)
    attributes {shard.per_rank = @m} {
  %offsets, %ids = shard.jagged_all_to_all %lengths, %values on @m[x] features = [2, 1]
      : tensor<3x2xi64>, tensor<8xi64> -> tensor<?xi64>, tensor<?xi64>
  %narrow, %rows, %scales = shard.jagged_all_to_all %lengths, %values weights %weights on @m[x]
      features = [2, 1] capacity = 6 rows = [1000, 30, 500]
      : tensor<3x2xi64>, tensor<8xi64>, tensor<8xf32>
      -> tensor<?xi32>, tensor<12xi64>, tensor<12xf32>
  return %offsets, %ids, %narrow, %rows, %scales
      : tensor<?xi64>, tensor<?xi64>, tensor<?xi32>, tensor<12xi64>, tensor<12xf32>
}
