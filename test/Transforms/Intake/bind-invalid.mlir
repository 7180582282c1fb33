// Three ranks, and arguments of 4 and 5 elements.
// RUN: shard-opt %s --split-input-file --verify-diagnostics --shard-bind="ranks=3 shapes=4,5"

// expected-error @+1 {{the mesh has 4 ranks, but the program runs on 3}}
shard.mesh @m [x = 4]
func.func @f(%a: tensor<?xf32>, %b: tensor<?xf32>) { return }

// -----

// expected-error @+1 {{the mesh needs a multiple of 2 ranks, but the program runs on 3}}
shard.mesh @m [x = 2, y = ?]
func.func @f(%a: tensor<?xf32>, %b: tensor<?xf32>) { return }

// -----

// expected-error @+1 {{got 2 shapes, but @f has 1 argument}}
func.func @f(%a: tensor<?xf32>) { return }

// -----

// expected-error @+1 {{argument 1 is given shape [5], but has type 'tensor<4xf32>'}}
func.func @f(%a: tensor<?xf32>, %b: tensor<4xf32>) { return }

// -----

shard.mesh @m [x = 3]
shard.mesh @n [x = 3]
// expected-error @+1 {{@f uses the meshes @m and @n, but a function runs on one}}
func.func @f(%a: tensor<?xf32> {shard.sharding = #shard.sharding<@m, [replicate]>}, %b: tensor<?xf32> {shard.sharding = #shard.sharding<@n, [replicate]>}) { return }

// -----

// expected-note @+1 {{the mesh is declared here}}
shard.mesh @m [x = 3]
// expected-error @+1 {{shard sizes [1, 1, 1] add up to 3, but dimension 0 has extent 4}}
func.func @f(%a: tensor<?xf32> {shard.sharding = #shard.sharding<@m, [shard(0, sizes = [1, 1, 1])]>}, %b: tensor<?xf32>) { return }

// -----

func.func @f(%i: tensor<?xi64>, %a: tensor<?xf32>) -> tensor<?xf32> {
  // expected-error @+1 {{the tensor to add has type 'tensor<5xf32>', but must have 'tensor<4xf32>'}}
  %r = shard.index_add %a[%i], %a dim 0 : tensor<?xf32>, tensor<?xi64>, tensor<?xf32>
  return %r : tensor<?xf32>
}

// -----

func.func @f(%a: tensor<?xf32>, %b: tensor<?xf32>) -> tensor<?xf32> {
  // expected-error @+1 {{a value of type 'tensor<4xf32>' is used where 'tensor<5xf32>' is needed}}
  %r = arith.addf %a, %b : tensor<?xf32>
  return %r : tensor<?xf32>
}

// -----

func.func @f(%a: tensor<?xf32>, %b: tensor<?xf32>) -> tensor<?xf32> {
  %c0 = arith.constant 0 : index
  %e = tensor.extract %a[%c0] : tensor<?xf32>
  %i = arith.fptosi %e : f32 to i64
  %n = arith.index_cast %i : i64 to index
  // expected-error @+1 {{does not follow from the arguments, but must be static}}
  %r = tensor.empty(%n) : tensor<?xf32>
  return %r : tensor<?xf32>
}

// -----

func.func @f(%a: tensor<?xf32>, %b: tensor<?xf32>) -> tensor<3xf32> {
  // expected-error @+1 {{has the offset 2, size 3 and stride 1 in dimension 0, but that has extent 4}}
  %r = tensor.extract_slice %a[2] [3] [1] : tensor<?xf32> to tensor<3xf32>
  return %r : tensor<3xf32>
}
