// shard-opt layer.mlir '--shard-spmd-pipeline=ranks=2 vjp'
#map = affine_map<(d0, d1) -> (d0 + d1)>
#map1 = affine_map<(d0, d1) -> (d1)>
#map2 = affine_map<(d0, d1) -> (d0)>
#map3 = affine_map<(d0, d1) -> (d0 - d1 + 2)>
module {
  shard.mesh @m [x = 2]
  func.func @layer(%arg0: tensor<?xf32> {shard.sharding = #shard.sharding<@m, [shard(0)]>, shard.whole_shape = array<i64: 9>}, %arg1: tensor<6xi64> {shard.sharding = #shard.sharding<@m, [shard(0)]>, shard.whole_shape = array<i64: 12>}, %arg2: tensor<3xf32> {shard.no_gradient, shard.sharding = #shard.sharding<@m, [replicate]>, shard.whole_shape = array<i64: 3>}, %arg3: tensor<6xf32> {shard.adjoint_of = 0 : i64, shard.sharding = #shard.sharding<@m, [shard(0)]>, shard.whole_shape = array<i64: 12>}) -> (tensor<6xf32> {shard.sharding = #shard.sharding<@m, [shard(0)]>, shard.whole_shape = array<i64: 12>}, tensor<?xf32> {shard.adjoint_of = 0 : i64, shard.sharding = #shard.sharding<@m, [shard(0)]>, shard.whole_shape = array<i64: 9>}) attributes {shard.per_rank = @m} {
    %cst = arith.constant 0.000000e+00 : f32
    %slots, %faults = shard.locate %arg1 rows [9] : tensor<6xi64> -> tensor<6xi32>, tensor<4xi64>
    shard.check %faults extent 9 wrap : tensor<4xi64>
    %0 = shard.peer_take %arg0[%slots] on @m[x] dim 0 rows [5, 4] wrap : tensor<?xf32>, tensor<6xi32> -> tensor<6xf32>
    %1 = tensor.empty() : tensor<6xf32>
    %2 = shard.halo %0 from #shard.sharding<@m, [shard(0)]> to #shard.sharding<@m, [shard(0)]> shape [12] dims [0] steps [12] strides [1] first [-2] last [0] fill(0.000000e+00 : f32) : tensor<6xf32> -> tensor<?xf32>
    %extracted_slice = tensor.extract_slice %0[0] [6] [1] : tensor<6xf32> to tensor<6xf32>
    %3 = tensor.empty() : tensor<4xf32>
    %4 = linalg.fill ins(%cst : f32) outs(%3 : tensor<4xf32>) -> tensor<4xf32>
    %5 = linalg.generic {indexing_maps = [#map, #map1, #map2], iterator_types = ["parallel", "reduction"]} ins(%extracted_slice, %arg2 : tensor<6xf32>, tensor<3xf32>) outs(%4 : tensor<4xf32>) {
    ^bb0(%in: f32, %in_9: f32, %out: f32):
      %25 = arith.mulf %in, %in_9 : f32
      %26 = arith.addf %out, %25 : f32
      linalg.yield %26 : f32
    } -> tensor<4xf32>
    %inserted_slice = tensor.insert_slice %5 into %1[2] [4] [1] : tensor<4xf32> into tensor<6xf32>
    %extracted_slice_0 = tensor.extract_slice %2[0] [4] [1] : tensor<?xf32> to tensor<4xf32>
    %extracted_slice_1 = tensor.extract_slice %extracted_slice_0[0] [4] [1] : tensor<4xf32> to tensor<4xf32>
    %6 = tensor.empty() : tensor<2xf32>
    %7 = linalg.fill ins(%cst : f32) outs(%6 : tensor<2xf32>) -> tensor<2xf32>
    %8 = linalg.generic {indexing_maps = [#map, #map1, #map2], iterator_types = ["parallel", "reduction"]} ins(%extracted_slice_1, %arg2 : tensor<4xf32>, tensor<3xf32>) outs(%7 : tensor<2xf32>) {
    ^bb0(%in: f32, %in_9: f32, %out: f32):
      %25 = arith.mulf %in, %in_9 : f32
      %26 = arith.addf %out, %25 : f32
      linalg.yield %26 : f32
    } -> tensor<2xf32>
    %inserted_slice_2 = tensor.insert_slice %8 into %inserted_slice[0] [2] [1] : tensor<2xf32> into tensor<6xf32>
    %cst_3 = arith.constant 0.000000e+00 : f64
    %9 = tensor.empty() : tensor<6xf64>
    %10 = shard.halo %arg3 from #shard.sharding<@m, [shard(0)]> to #shard.sharding<@m, [shard(0)]> shape [12] dims [0] steps [12] strides [1] first [0] last [2] fill(0.000000e+00 : f32) : tensor<6xf32> -> tensor<?xf32>
    %extracted_slice_4 = tensor.extract_slice %arg3[0] [6] [1] : tensor<6xf32> to tensor<6xf32>
    %11 = tensor.empty() : tensor<4xf64>
    %12 = linalg.fill ins(%cst_3 : f64) outs(%11 : tensor<4xf64>) -> tensor<4xf64>
    %13 = shard.by_rank @m[x] [0, 6]
    %14 = linalg.generic {indexing_maps = [#map1, #map3, #map2], iterator_types = ["parallel", "reduction"]} ins(%arg2, %extracted_slice_4 : tensor<3xf32>, tensor<6xf32>) outs(%12 : tensor<4xf64>) {
    ^bb0(%in: f32, %in_9: f32, %out: f64):
      %25 = arith.extf %in_9 : f32 to f64
      %26 = arith.extf %in : f32 to f64
      %27 = arith.mulf %25, %26 : f64
      %28 = linalg.index 0 : index
      %29 = arith.addi %28, %13 : index
      %30 = linalg.index 1 : index
      %c2 = arith.constant 2 : index
      %31 = arith.muli %29, %c2 overflow<nsw> : index
      %32 = arith.addi %29, %30 : index
      %c-2 = arith.constant -2 : index
      %33 = arith.addi %32, %c-2 : index
      %c-1 = arith.constant -1 : index
      %34 = arith.muli %33, %c-1 overflow<nsw> : index
      %35 = arith.addi %31, %34 : index
      %c12 = arith.constant 12 : index
      %36 = arith.cmpi ult, %35, %c12 : index
      %37 = arith.select %36, %27, %cst_3 : f64
      %38 = arith.addf %out, %37 : f64
      linalg.yield %38 : f64
    } -> tensor<4xf64>
    %inserted_slice_5 = tensor.insert_slice %14 into %9[0] [4] [1] : tensor<4xf64> into tensor<6xf64>
    %extracted_slice_6 = tensor.extract_slice %10[0] [4] [1] : tensor<?xf32> to tensor<4xf32>
    %extracted_slice_7 = tensor.extract_slice %extracted_slice_6[0] [4] [1] : tensor<4xf32> to tensor<4xf32>
    %15 = tensor.empty() : tensor<2xf64>
    %16 = linalg.fill ins(%cst_3 : f64) outs(%15 : tensor<2xf64>) -> tensor<2xf64>
    %17 = shard.by_rank @m[x] [4, 10]
    %18 = linalg.generic {indexing_maps = [#map1, #map3, #map2], iterator_types = ["parallel", "reduction"]} ins(%arg2, %extracted_slice_7 : tensor<3xf32>, tensor<4xf32>) outs(%16 : tensor<2xf64>) {
    ^bb0(%in: f32, %in_9: f32, %out: f64):
      %25 = arith.extf %in_9 : f32 to f64
      %26 = arith.extf %in : f32 to f64
      %27 = arith.mulf %25, %26 : f64
      %28 = linalg.index 0 : index
      %29 = arith.addi %28, %17 : index
      %30 = linalg.index 1 : index
      %c2 = arith.constant 2 : index
      %31 = arith.muli %29, %c2 overflow<nsw> : index
      %32 = arith.addi %29, %30 : index
      %c-2 = arith.constant -2 : index
      %33 = arith.addi %32, %c-2 : index
      %c-1 = arith.constant -1 : index
      %34 = arith.muli %33, %c-1 overflow<nsw> : index
      %35 = arith.addi %31, %34 : index
      %c12 = arith.constant 12 : index
      %36 = arith.cmpi ult, %35, %c12 : index
      %37 = arith.select %36, %27, %cst_3 : f64
      %38 = arith.addf %out, %37 : f64
      linalg.yield %38 : f64
    } -> tensor<2xf64>
    %inserted_slice_8 = tensor.insert_slice %18 into %inserted_slice_5[4] [2] [1] : tensor<2xf64> into tensor<6xf64>
    %19 = arith.truncf %inserted_slice_8 : tensor<6xf64> to tensor<6xf32>
    %20 = shard.by_rank @m[x] [5, 4]
    %21 = tensor.empty(%20) : tensor<?xf32>
    %22 = linalg.fill ins(%cst : f32) outs(%21 : tensor<?xf32>) -> tensor<?xf32>
    shard.check %faults extent 9 wrap : tensor<4xi64>
    %23 = shard.sort %slots rows [9] wrap : tensor<6xi32> -> tensor<2x6xi32>
    %24 = shard.peer_add %22[%23], %19 on @m[x] dim 0 rows [5, 4] requests [6, 6] widen : tensor<?xf32>, tensor<2x6xi32>, tensor<6xf32> -> tensor<?xf32>
    return %inserted_slice_2, %24 : tensor<6xf32>, tensor<?xf32>
  }
}
