// Pooled lookups and their adjoint, with each way to bound a bag.
shard.mesh @m [x = 2]
#rows = #shard.sharding<@m, [shard(0)]>
!table = tensor<800x2xf32>
!pooled = tensor<4x2xf32>

func.func @main(%table: !table {shard.sharding = #rows},
                %ids: tensor<4x3xi64> {shard.sharding = #rows},
                %lengths: tensor<4xi64> {shard.sharding = #rows},
                %flat: tensor<7xi32>, %offsets: tensor<5xi32>, %weights: tensor<7xf32>)
    -> (!pooled, !pooled, !pooled, !pooled, !table) {
  %max = shard.embedding_bag max %table[%ids] lengths %lengths ignore 5
      : !table, tensor<4x3xi64>, tensor<4xi64> -> !pooled
  %mean = shard.embedding_bag mean %table[%flat] offsets %offsets ignore 5
      : !table, tensor<7xi32>, tensor<5xi32> -> !pooled
  %sum = shard.embedding_bag sum %table[%ids] : !table, tensor<4x3xi64> -> !pooled
  %weighted = shard.embedding_bag sum %table[%flat] offsets %offsets weights %weights
      : !table, tensor<7xi32>, tensor<5xi32>, tensor<7xf32> -> !pooled
  %once = shard.embedding_bag_add mean %table[%ids], %sum lengths %lengths
      : !table, tensor<4x3xi64>, !pooled, tensor<4xi64> -> !table
  %twice = shard.embedding_bag_add sum %once[%flat], %weighted offsets %offsets weights %weights
      ignore 5 : !table, tensor<7xi32>, !pooled, tensor<5xi32>, tensor<7xf32> -> !table
  return %max, %mean, %sum, %weighted, %twice : !pooled, !pooled, !pooled, !pooled, !table
}
