// A function for one rank, with each collective: first with the default cut, then with sizes.
shard.mesh @m [x = 2]
#rows = #shard.sharding<@m, [shard(0)]>
#zigzag = #shard.sharding<@m, [zigzag(0)]>
!even = tensor<4xf32>
!open = tensor<?xf32>

func.func @main(%a: !even {shard.sharding = #rows, shard.whole_shape = array<i64: 8>})
    -> (tensor<8xf32>, !even, !even, !even, tensor<2xf32>, !even, tensor<2xf32>, !open,
        tensor<2xf32>, !even, !open, !open, !open, !open, !even, tensor<1xi64>,
        !even {shard.sharding = #zigzag, shard.whole_shape = array<i64: 8>}, tensor<5xf32>)
    attributes {shard.per_rank = @m} {
  %joined = shard.all_gather %a on @m[x] dim 0 : !even -> tensor<8xf32>
  %same = shard.all_to_all %a on @m[x] from 0 to 0 : !even -> !even
  %sum = shard.all_reduce sum %a on @m[x] : !even -> !even
  %max = shard.all_reduce max %a on @m[x] : !even -> !even
  %min = shard.reduce_scatter min %a on @m[x] dim 0 : !even -> tensor<2xf32>
  %second = shard.broadcast %a on @m[x] root 1 : !even -> !even
  %dealt = shard.scatter %a on @m[x] root 1 dim 0 : !even -> tensor<2xf32>
  %on_root = shard.gather %a on @m[x] root 1 dim 0 : !even -> !open
  %half = shard.slice %a on @m[x] dim 0 : !even -> tensor<2xf32>

  %part = shard.slice %a on @m[x] dim 0 sizes [1, 3] : !even -> !open
  %parts = shard.all_gather %part on @m[x] dim 0 sizes [1, 3] : !open -> !even
  %recut = shard.all_to_all %part on @m[x] from 0 sizes [1, 3] to 0 sizes [3, 1] : !open -> !open
  %sums = shard.reduce_scatter sum %a on @m[x] dim 0 sizes [1, 3] : !even -> !open
  %ragged = shard.scatter %a on @m[x] root 0 dim 0 sizes [1, 3] : !even -> !open
  %on_first = shard.gather %part on @m[x] root 0 dim 0 sizes [1, 3] : !open -> !open

  %generic = "shard.all_reduce"(%a) <{axis = #shard.axis<@m[x]>, reduction = 2}> : (!even) -> !even
  %number = shard.by_rank @m[x] [10, 20]
  %integer = arith.index_cast %number : index to i64
  %numbers = tensor.from_elements %integer : tensor<1xi64>
  %folded = shard.reshard %a from #rows to #zigzag shape [8] : !even -> !even
  %reach = shard.halo %a from #rows to #rows shape [8] dims [0] steps [8] strides [1]
      first [-1] last [0] fill(9.0 : f32) all_edges : !even -> tensor<5xf32>
  return %joined, %same, %sum, %max, %min, %second, %dealt, %on_root, %half, %parts, %recut, %sums,
         %ragged, %on_first, %generic, %numbers, %folded, %reach
      : tensor<8xf32>, !even, !even, !even, tensor<2xf32>, !even, tensor<2xf32>, !open,
        tensor<2xf32>, !even, !open, !open, !open, !open, !even, tensor<1xi64>, !even,
        tensor<5xf32>
}
