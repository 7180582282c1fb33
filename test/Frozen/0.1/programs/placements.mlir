// Each placement and each element type. Files are per rank, so they show where elements lie.
shard.mesh @m [x = 2, y = ?]
#replicated = #shard.sharding<@m, [replicate, replicate]>
#nested = #shard.sharding<@m, [shard(0), shard(0)]>
#y_first = #shard.sharding<@m, [shard(0), shard(0)], order = [1, 0]>
#blocks = #shard.sharding<@m, [shard(0), shard(1)]>
#sized = #shard.sharding<@m, [shard(0, sizes = [1, 7]), replicate]>
#as_given = #shard.sharding<@m, [shard(0, sizes = ?), replicate]>
#zigzag = #shard.sharding<@m, [zigzag(0), replicate]>
#root = #shard.sharding<@m, [root(1), replicate]>
#sum = #shard.sharding<@m, [partial(sum), replicate]>
#max = #shard.sharding<@m, [replicate, partial(max)]>
#min = #shard.sharding<@m, [partial(min), partial(min)]>

func.func @main(%a: tensor<8xi1> {shard.sharding = #nested},
                %b: tensor<8xi8> {shard.sharding = #y_first},
                %c: tensor<?xi16> {shard.sharding = #as_given},
                %d: tensor<8xi32> {shard.sharding = #root},
                %e: tensor<8xi64> {shard.sharding = #min},
                %f: tensor<8xf16> {shard.sharding = #sum},
                %g: tensor<8xbf16> {shard.sharding = #zigzag},
                %h: tensor<8xf32> {shard.sharding = #max},
                %i: tensor<4x2xf64>)
    -> (tensor<8xi1> {shard.sharding = #y_first},
        tensor<8xi8> {shard.sharding = #zigzag},
        tensor<?xi16> {shard.sharding = #sized},
        tensor<8xi32> {shard.sharding = #sized},
        tensor<8xi64> {shard.sharding = #nested},
        tensor<8xf16> {shard.sharding = #replicated},
        tensor<8xbf16> {shard.sharding = #root},
        tensor<8xf32> {shard.sharding = #replicated},
        tensor<4x2xf64>) {
  %moved = shard.redistribute %i to #blocks : tensor<4x2xf64>
  return %a, %b, %c, %d, %e, %f, %g, %h, %moved
      : tensor<8xi1>, tensor<8xi8>, tensor<?xi16>, tensor<8xi32>, tensor<8xi64>, tensor<8xf16>,
        tensor<8xbf16>, tensor<8xf32>, tensor<4x2xf64>
}
