// MLIR's own dialects: each supported op of tensor and scf, and each kind of linalg, arith and math.
shard.mesh @m [x = 2]
#rows = #shard.sharding<@m, [shard(0)]>
#each = affine_map<(i, j) -> (i, j)>
!matrix = tensor<4x4xf32>
!vector = tensor<4xf32>

func.func private @square(%a: !matrix) -> !matrix {
  %squared = arith.mulf %a, %a : !matrix
  return %squared : !matrix
}

func.func @main(%a: !matrix {shard.sharding = #rows}, %v: !vector)
    -> (!matrix, !vector, !matrix, !matrix, tensor<2x4xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : !matrix
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : !matrix) -> !matrix

  %squared = call @square(%a) : (!matrix) -> !matrix
  %turned = linalg.transpose ins(%a : !matrix) outs(%empty : !matrix) permutation = [1, 0]
  %product = linalg.matmul ins(%squared, %turned : !matrix, !matrix) outs(%zeros : !matrix) -> !matrix
  %sums = linalg.reduce { arith.addf } ins(%a : !matrix) outs(%v : !vector) dimensions = [0]

  %spread = linalg.broadcast ins(%v : !vector) outs(%empty : !matrix) dimensions = [0]
  %shifted = linalg.map { arith.subf } ins(%a, %spread : !matrix, !matrix) outs(%empty : !matrix)
  %lower = linalg.generic {indexing_maps = [#each, #each], iterator_types = ["parallel", "parallel"]}
      ins(%shifted : !matrix) outs(%empty : !matrix) {
  ^bb0(%x: f32, %unused: f32):
    %i = linalg.index 0 : index
    %j = linalg.index 1 : index
    %below = arith.cmpi sge, %i, %j : index
    %bent = math.tanh %x : f32
    %kept = arith.select %below, %bent, %zero : f32
    linalg.yield %kept : f32
  } -> !matrix
  %shares = linalg.softmax dimension(1) ins(%lower : !matrix) outs(%empty : !matrix) -> !matrix

  %steps = tensor.dim %a, %c1 : !matrix
  %looped = scf.for %step = %c0 to %steps step %c1 iter_args(%so_far = %a) -> !matrix {
    %is_first = arith.cmpi eq, %step, %c0 : index
    %next = scf.if %is_first -> !matrix {
      %negated = arith.negf %so_far : !matrix
      scf.yield %negated : !matrix
    } else {
      %doubled = linalg.add ins(%so_far, %so_far : !matrix, !matrix) outs(%empty : !matrix) -> !matrix
      scf.yield %doubled : !matrix
    }
    scf.yield %next : !matrix
  }

  %counted = tensor.generate {
  ^bb0(%i: index):
    %integer = arith.index_cast %i : index to i32
    %real = arith.sitofp %integer : i32 to f32
    tensor.yield %real : f32
  } : !vector
  %second = tensor.extract %v[%c1] : !vector
  %changed = tensor.insert %second into %counted[%c0] : !vector
  %tail = tensor.extract_slice %v[2] [2] [1] : !vector to tensor<2xf32>
  %patched = tensor.insert_slice %tail into %v[0] [2] [1] : tensor<2xf32> into !vector
  %both = tensor.concat dim(0) %changed, %patched : (!vector, !vector) -> tensor<8xf32>
  %pairs = tensor.expand_shape %both [[0, 1]] output_shape [4, 2] : tensor<8xf32> into tensor<4x2xf32>
  %flat = tensor.collapse_shape %pairs [[0, 1]] : tensor<4x2xf32> into tensor<8xf32>
  %open = tensor.cast %flat : tensor<8xf32> to tensor<?xf32>
  %shape = arith.constant dense<[2, 4]> : tensor<2xi64>
  %reshaped = tensor.reshape %open(%shape) : (tensor<?xf32>, tensor<2xi64>) -> tensor<2x4xf32>

  return %product, %sums, %shares, %looped, %reshaped
      : !matrix, !vector, !matrix, !matrix, tensor<2x4xf32>
}
