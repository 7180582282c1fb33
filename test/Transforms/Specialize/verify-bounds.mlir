// RUN: shard-opt %s --split-input-file --verify-diagnostics --shard-verify-bounds

func.func @past_the_end(%t: tensor<4xf32>) {
  %c4 = arith.constant 4 : index
  // expected-error @+1 {{may reach the positions from 4 to 4, but dimension 0 of 'tensor<4xf32>' has extent 4}}
  %e = tensor.extract %t[%c4] : tensor<4xf32>
  return
}

// -----

func.func @slices_in_a_loop(%t: tensor<9xf32>, %part: tensor<3xf32>) {
  %c0 = arith.constant 0 : index
  %c3 = arith.constant 3 : index
  %c9 = arith.constant 9 : index
  scf.for %k = %c0 to %c9 step %c3 {
    %fits = tensor.extract_slice %t[%k] [3] [1] : tensor<9xf32> to tensor<3xf32>
    // expected-error @+1 {{may reach the positions from 0 to 10}}
    %r = tensor.insert_slice %part into %t[%k] [3] [2] : tensor<3xf32> into tensor<9xf32>
  }
  return
}

// -----

func.func @counters(%t: tensor<4xf32>) {
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %r = tensor.generate {
  ^bb0(%k: index):
    %mirrored = arith.subi %c3, %k : index
    %fits = tensor.extract %t[%mirrored] : tensor<4xf32>
    %before = arith.subi %k, %c1 : index
    // expected-error @+1 {{may reach the positions from -1 to 2}}
    %e = tensor.extract %t[%before] : tensor<4xf32>
    tensor.yield %e : f32
  } : tensor<4xf32>
  return
}

// -----

func.func @counter_as_step() {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  scf.for %i = %c0 to %c2 step %c1 {
    // expected-error @+1 {{may have a step from 0 to 1, but needs one from 1}}
    scf.for %j = %c0 to %c2 step %i {
    }
  }
  return
}

// -----

func.func @counter_as_dimension(%t: tensor<4xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  scf.for %i = %c0 to %c2 step %c1 {
    // expected-error @+1 {{may have a dimension from 0 to 1, but needs one from 0 to 0}}
    %n = tensor.dim %t, %i : tensor<4xf32>
  }
  return
}
