// Ops that turn out not to fit their operands, which have 0 and 5 elements.
// RUN: shard-opt %s --split-input-file --verify-diagnostics --shard-bind="ranks=1 shapes=0,5"

!t = tensor<?xf32>
func.func @f(%none: !t, %five: !t) -> !t {
  // expected-error @+1 {{has the extent 5 in dimension 0 of operand 1, but its loop has 0 steps}}
  %r = linalg.add ins(%none, %five : !t, !t) outs(%five : !t) -> !t
  return %r : !t
}

// -----

!t = tensor<?xf32>
// The first and the last iteration are within bounds.
func.func @f(%none: !t, %five: !t) -> !t {
  // expected-error @+1 {{reaches the position 6 in dimension 0 of operand 0, but that has extent 5}}
  %r = linalg.generic {indexing_maps = [affine_map<(i) -> ((i * 3) mod 12)>, affine_map<(i) -> (i)>],
                       iterator_types = ["parallel"]} ins(%five : !t) outs(%five : !t) {
  ^bb0(%in: f32, %out: f32):
    linalg.yield %in : f32
  } -> !t
  return %r : !t
}

// -----

!t = tensor<?xf32>
func.func @f(%none: !t, %five: !t) -> !t {
  // expected-error @+1 {{reaches the position -1}}
  %r = linalg.generic {indexing_maps = [affine_map<(i) -> (3 - i)>, affine_map<(i) -> (i)>],
                       iterator_types = ["parallel"]} ins(%five : !t) outs(%five : !t) {
  ^bb0(%in: f32, %out: f32):
    linalg.yield %in : f32
  } -> !t
  return %r : !t
}

// -----

!t = tensor<?xf32>
// An interval would say that this reaches 5.
func.func @f(%none: !t, %five: !t) -> !t {
  %r = linalg.generic {indexing_maps = [affine_map<(i) -> ((i * 2) mod 6)>, affine_map<(i) -> (i)>],
                       iterator_types = ["parallel"]} ins(%five : !t) outs(%five : !t) {
  ^bb0(%in: f32, %out: f32):
    linalg.yield %in : f32
  } -> !t
  return %r : !t
}

// -----

!t = tensor<?xf32>
// Upstream would fold the two away.
func.func @f(%none: !t, %five: !t) -> !t {
  %two = arith.constant 2 : index
  // expected-error @+1 {{splits the extent 5 into [2, 2], but their product must be that extent}}
  %rows = tensor.expand_shape %five [[0, 1]] output_shape [%two, 2] : !t into tensor<?x2xf32>
  %r = tensor.collapse_shape %rows [[0, 1]] : tensor<?x2xf32> into !t
  return %r : !t
}

// -----

!t = tensor<?xf32>
func.func @f(%none: !t, %five: !t) -> !t {
  %shape = arith.constant dense<2> : tensor<1xindex>
  // expected-error @+1 {{has the shape [2], but needs one that fits}}
  %r = tensor.reshape %five(%shape) : (!t, tensor<1xindex>) -> !t
  return %r : !t
}

// -----

!t = tensor<?xf32>
func.func @f(%none: !t, %five: !t) -> !t {
  %zero = arith.constant 0 : index
  // expected-error @+1 {{inserts a tensor with the extent 5 in dimension 0, but its size there is 0}}
  %r = tensor.insert_slice %five into %none[0] [%zero] [1] : !t into !t
  return %r : !t
}

// -----

!t = tensor<?xf32>
func.func @f(%none: !t, %five: !t) -> !t {
  %zero = arith.constant 0 : index
  %n = tensor.dim %five, %zero : !t
  %a = tensor.empty(%zero, %zero) : tensor<?x?xf32>
  %b = tensor.empty(%n, %n) : tensor<?x?xf32>
  // expected-error @+1 {{has the extent 5 in dimension 1 of operand 1, but an earlier one has 0}}
  %both = tensor.concat dim(0) %a, %b : (tensor<?x?xf32>, tensor<?x?xf32>) -> tensor<?x?xf32>
  %r = tensor.collapse_shape %both [[0, 1]] : tensor<?x?xf32> into !t
  return %r : !t
}

// -----

!t = tensor<?xf32>
func.func @f(%none: !t, %five: !t) -> !t {
  %minus = arith.constant -1 : index
  // expected-error @+1 {{has the size -1, but needs one from 0}}
  %r = tensor.extract_slice %five[0] [%minus] [1] : !t to !t
  return %r : !t
}

// -----

!t = tensor<?xf32>
func.func @f(%none: !t, %five: !t) -> !t {
  %minus = arith.constant -1 : index
  // expected-error @+1 {{has the extent -1, but needs one from 0}}
  %r = tensor.empty(%minus) : !t
  return %r : !t
}

// -----

!t = tensor<?xf32>
func.func @f(%none: !t, %five: !t) -> !t {
  %most = arith.constant 9223372036854775807 : index
  %zero = arith.constant 0.0 : f32
  // expected-error @+1 {{has the amount 9223372036854775807, but needs one from 0}}
  %r = tensor.pad %five low[%most] high[%most] {
  ^bb0(%i: index):
    tensor.yield %zero : f32
  } : !t to !t
  return %r : !t
}

// -----

!t = tensor<?xf32>
func.func @f(%none: !t, %five: !t) -> !t {
  %minus = arith.constant -1 : index
  // expected-error @+1 {{asks for dimension -1, but needs one from 0 to 0}}
  %n = tensor.dim %five, %minus : !t
  %r = tensor.empty(%n) : !t
  return %r : !t
}

// -----

!t = tensor<?xf32>
func.func @f(%none: !t, %five: !t) -> !t {
  %from = arith.constant 4 : index
  %to = arith.constant 0 : index
  %step = arith.constant -1 : index
  // expected-error @+1 {{has the step -1, but needs at least 1}}
  %r = scf.for %i = %from to %to step %step iter_args(%sum = %five) -> !t {
    %next = arith.addf %sum, %five : !t
    scf.yield %next : !t
  }
  return %r : !t
}

// -----

!t = tensor<?xf32>
func.func @f(%none: !t, %five: !t) -> !t {
  %from = arith.constant 0 : index
  %to = arith.constant 9223372036854775807 : index
  %step = arith.constant 2 : index
  // expected-error @+1 {{has the bound or step 9223372036854775807, but needs one between}}
  %r = scf.for %i = %from to %to step %step iter_args(%sum = %five) -> !t {
    %next = arith.addf %sum, %five : !t
    scf.yield %next : !t
  }
  return %r : !t
}
