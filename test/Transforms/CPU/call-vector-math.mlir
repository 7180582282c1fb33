// RUN: shard-opt %s --shard-call-vector-math=isa=avx2 | FileCheck %s --implicit-check-not=llvm.call
// RUN: shard-opt %s --shard-call-vector-math | FileCheck %s --check-prefix=SSE
// RUN: not shard-opt %s --shard-call-vector-math=isa=mmx 2>&1 | FileCheck %s --check-prefix=BAD
// BAD: unknown isa 'mmx'; choose sse or avx2

// CHECK-LABEL: func @vector(
// CHECK-COUNT-2: llvm.call @_ZGVdN8v_expf
// SSE-COUNT-3: llvm.call @_ZGVbN4v_expf
func.func @vector(%x: vector<11xf32>) -> vector<11xf32> {
  %r = math.exp %x : vector<11xf32>
  return %r : vector<11xf32>
}

// CHECK-LABEL: func @scalar(
// CHECK: llvm.call @_ZGVdN4vv_pow
func.func @scalar(%x: f64) -> f64 {
  %r = math.powf %x, %x : f64
  return %r : f64
}

// CHECK-LABEL: func @halves(
// CHECK: arith.extf
// CHECK-NEXT: llvm.call @_ZGVdN8v_tanhf
// CHECK-NEXT: arith.truncf
func.func @halves(%x: vector<8xf16>) -> vector<8xf16> {
  %r = math.tanh %x : vector<8xf16>
  return %r : vector<8xf16>
}

// CHECK-LABEL: func @has_an_instruction(
// CHECK-NEXT: math.sqrt
func.func @has_an_instruction(%x: vector<8xf32>) -> vector<8xf32> {
  %r = math.sqrt %x : vector<8xf32>
  return %r : vector<8xf32>
}
