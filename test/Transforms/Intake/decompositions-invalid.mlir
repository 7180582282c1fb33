// RUN: shard-opt %s --split-input-file --verify-diagnostics --shard-bind

func.func @f(%a: tensor<6xf32>, %shape: tensor<2xi64>) -> tensor<2x3xf32> {
  // expected-error @+1 {{has a shape that does not follow from the arguments' shapes}}
  %r = tensor.reshape %a(%shape) : (tensor<6xf32>, tensor<2xi64>) -> tensor<2x3xf32>
  return %r : tensor<2x3xf32>
}

// -----

func.func @f(%a: tensor<6xf32>) -> tensor<?x?xf32> {
  %shape = arith.constant dense<[2, 4]> : tensor<2xi64>
  // expected-error @+1 {{has the shape [2, 4], but needs one that fits 'tensor<?x?xf32>' and holds the elements of 'tensor<6xf32>'}}
  %r = tensor.reshape %a(%shape) : (tensor<6xf32>, tensor<2xi64>) -> tensor<?x?xf32>
  return %r : tensor<?x?xf32>
}

// -----

func.func @f(%a: tensor<6xi32>) -> tensor<6xi32> {
  // expected-error @+1 {{takes 'tensor<6xi32>' to 'tensor<6xi32>', but needs one static type of floats for both}}
  %r = linalg.softmax dimension(0) ins(%a : tensor<6xi32>) outs(%a : tensor<6xi32>) -> tensor<6xi32>
  return %r : tensor<6xi32>
}
