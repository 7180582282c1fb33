// RUN: shard-opt %s --shard-vjp --split-input-file --verify-diagnostics

shard.mesh @m [x = 2]
func.func @in_a_body(%x: tensor<4xf16>, %init: tensor<4xbf16>) -> tensor<4xbf16> {
  %y = linalg.map ins(%x : tensor<4xf16>) outs(%init : tensor<4xbf16>) (%a: f16, %out: bf16) {
    %b = arith.negf %a : f16
    // expected-error @+1 {{arith.bitcast has no gradient rule, but lies between a float argument and a float result}}
    %c = arith.bitcast %b : f16 to bf16
    linalg.yield %c : bf16
  }
  return %y : tensor<4xbf16>
}

// -----

shard.mesh @m [x = 2]
func.func @product(%x: tensor<4xf32>, %init: tensor<f32>) -> tensor<f32> {
  // expected-error @+1 {{linalg.reduce has a reduction without a gradient rule; it must be a sum, or one arith op for a maximum or minimum}}
  %y = linalg.reduce { arith.mulf } ins(%x : tensor<4xf32>) outs(%init : tensor<f32>) dimensions = [0]
  return %y : tensor<f32>
}

// -----

shard.mesh @m [x = 2]
func.func @diagonal(%x: tensor<4x4xf32>, %init: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @+1 {{linalg.generic indexes a tensor by affine_map<(d0) -> (d0, d0)>, but has a gradient rule only where}}
  %y = linalg.generic {indexing_maps = [affine_map<(i) -> (i, i)>, affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
      ins(%x : tensor<4x4xf32>) outs(%init : tensor<4xf32>) {
  ^bb0(%element: f32, %old: f32):
    linalg.yield %element : f32
  } -> tensor<4xf32>
  return %y : tensor<4xf32>
}

// -----

shard.mesh @m [x = 2]
func.func @part_of_a_result(%x: tensor<4xf32>, %init: tensor<4x2xf32>) -> tensor<4x2xf32> {
  // expected-error @+1 {{linalg.generic writes only part of 'tensor<4x2xf32>'}}
  %y = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i, 0)>], iterator_types = ["parallel"]}
      ins(%x : tensor<4xf32>) outs(%init : tensor<4x2xf32>) {
  ^bb0(%a: f32, %out: f32):
    linalg.yield %a : f32
  } -> tensor<4x2xf32>
  return %y : tensor<4x2xf32>
}

// -----

shard.mesh @m [x = 2]
func.func @loop(%x: tensor<4xf32>) -> tensor<4xf32> {
  %one = arith.constant 1 : index
  %three = arith.constant 3 : index
  %y = scf.for %i = %one to %three step %one iter_args(%a = %x) -> tensor<4xf32> {
    // expected-error @+1 {{scf.for has bounds that are no constants, but its gradient needs the number of its trips}}
    %z = scf.for %j = %i to %three step %one iter_args(%b = %a) -> tensor<4xf32> {
      %c = math.exp %b : tensor<4xf32>
      scf.yield %c : tensor<4xf32>
    }
    scf.yield %z : tensor<4xf32>
  }
  return %y : tensor<4xf32>
}

// -----

shard.mesh @m [x = 2]
func.func @read_in_a_body(%x: tensor<f32>, %init: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @+1 {{linalg.map reads 'tensor<f32>' in its body, but has a gradient rule only for tensors that are its operands}}
  %y = linalg.map outs(%init : tensor<4xf32>) (%out: f32) {
    %a = tensor.extract %x[] : tensor<f32>
    linalg.yield %a : f32
  }
  return %y : tensor<4xf32>
}

// -----

shard.mesh @m [x = 2]
func.func @padding_value(%x: tensor<4xf32>, %s: tensor<f32>) -> tensor<6xf32> {
  %a = tensor.extract %s[] : tensor<f32>
  // expected-error @+1 {{tensor.pad has a padding value that depends on a float argument}}
  %y = tensor.pad %x low[1] high[1] { ^bb0(%i: index): tensor.yield %a : f32 } : tensor<4xf32> to tensor<6xf32>
  return %y : tensor<6xf32>
}

// -----

shard.mesh @m [x = 2]
// expected-error @+1 {{@local is per-rank, but only a function on whole tensors has gradients}}
func.func @local(%x: tensor<4xf32>) -> tensor<4xf32> attributes {shard.per_rank = @m} {
  return %x : tensor<4xf32>
}

// -----

shard.mesh @m [x = 2]
// expected-error @+1 {{the type 'tensor<?xf32>' is not static; run shard-bind first}}
func.func @open(%x: tensor<?xf32>) -> tensor<?xf32> {
  return %x : tensor<?xf32>
}
