// Programs that no shapes could make compile.
// RUN: shard-opt %s --split-input-file --verify-diagnostics --shard-verify-supported

// expected-error @+1 {{memref.global stands outside a function}}
memref.global @g : memref<2xf32>

// -----

// expected-error @+1 {{@f has 0 blocks, but needs exactly one}}
func.func private @f()

// -----

// expected-error @+1 {{argument 0 has type 'f32', but must be a ranked tensor}}
func.func @f(%a: f32) { return }

// -----

// expected-error @+1 {{the module has attributes of a late stage of lowering}}
module attributes {shard.groups = [1]} {}

// -----

// expected-error @+1 {{@f has attributes of a late stage of lowering}}
func.func @f() attributes {shard.rank = 0} { return }

// -----

// expected-error @+1 {{@f has attributes of a late stage of lowering}}
func.func @f(%a: tensor<f32>) -> (tensor<f32> {shard.residual}) { return %a : tensor<f32> }

// -----

func.func @f() {
  // expected-error @+1 {{memref.alloc is not supported}}
  %r = memref.alloc() : memref<2xf32>
  return
}

// -----

func.func @f() {
  // expected-error @+1 {{the type 'tensor<2xi4>' is not supported}}
  %r = tensor.empty() : tensor<2xi4>
  return
}

// -----

func.func @f() {
  // expected-error @+1 {{the call of @f was not inlined}}
  call @f() : () -> ()
  return
}

// -----

func.func @f(%i: tensor<5xi64>) {
  %r = tensor.generate {
  ^bb0(%k: index):
    // expected-error @+1 {{the body of tensor.generate may only compute scalars}}
    %g = shard.getitem %i[%i] : tensor<5xi64>, tensor<5xi64> -> tensor<5xi64>
    tensor.yield %k : index
  } : tensor<2xindex>
  return
}

// -----

func.func @f(%x: tensor<2xf32>) -> tensor<2xf16> {
  // expected-error @+1 {{the rounding mode upward is not supported; floats round to_nearest_even}}
  %r = arith.truncf %x upward : tensor<2xf32> to tensor<2xf16>
  return %r : tensor<2xf16>
}

// -----

func.func @f(%t: tensor<5xf32>) {
  // expected-error @+1 {{the body of linalg.map reads its output}}
  %r = linalg.map ins(%t : tensor<5xf32>) outs(%t : tensor<5xf32>) (%x: f32, %old: f32) {
    linalg.yield %old : f32
  }
  return
}

// -----

func.func @shift(%a: tensor<4xf32>, %zero: tensor<f32>) -> tensor<4xf32> {
  %filler = tensor.extract %zero[] : tensor<f32>
  // expected-error @+1 {{tensor.pad has the amount -1, but needs at least 0}}
  %r = tensor.pad %a low[-1] high[1] {
  ^bb0(%i: index):
    tensor.yield %filler : f32
  } : tensor<4xf32> to tensor<4xf32>
  return %r : tensor<4xf32>
}

// -----

shard.mesh @m [x = 2]
func.func @numbered(%t: tensor<4xf32>) attributes {shard.per_rank = @m} {
  // expected-error @+1 {{this shard.all_reduce is of a late stage of lowering}}
  %r = shard.all_reduce max %t on @m[x] {sequence = 0} : tensor<4xf32> -> tensor<4xf32>
  return
}

// -----

shard.mesh @m [x = 2]
func.func @relayed(%t: tensor<5xf32>, %i: tensor<3xi32>) attributes {shard.per_rank = @m} {
  %o = shard.sort %i rows [10] : tensor<3xi32> -> tensor<2x3xi32>
  // expected-error @+1 {{this shard.peer_relay is of a late stage of lowering}}
  %r = shard.peer_relay %t[%o], %t[%i] on @m[x] dim 0 rows [5, 5] from [5, 5] requests [3, 3]
      : tensor<5xf32>, tensor<2x3xi32>, tensor<5xf32>, tensor<3xi32> -> tensor<5xf32>
  return
}

// -----

func.func @f(%a: tensor<2xf32>) {
  // expected-error @+1 {{arith.scaling_truncf is not supported}}
  %r = arith.scaling_truncf %a, %a : tensor<2xf32>, tensor<2xf32> to tensor<2xf16>
  return
}
