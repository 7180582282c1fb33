// Meshes, shardings, and the attributes of functions.
// RUN: shard-opt %s --split-input-file --verify-diagnostics

// expected-error @+1 {{has 0 names and 0 sizes, but needs at least one axis}}
shard.mesh @m []

// -----

// expected-error @+1 {{has 2 axes of size ?, but the ranks can bind only 1}}
shard.mesh @m [x = ?, y = ?]

// -----

// expected-error @+1 {{has several axes named "x"}}
shard.mesh @m [x = 2, x = 3]

// -----

// expected-error @+1 {{axis "x" has size -1, but must have from 1 to 1048576}}
shard.mesh @m [x = -1]

// -----

// expected-error @+1 {{has 2097152 ranks up to axis "y", but may have 1048576}}
shard.mesh @m [x = 1024, y = 2048]

// -----

shard.mesh @m [x = 3]
// expected-error @+1 {{unknown placement 'split'; choose replicate, shard, zigzag, hashed, partial or root}}
func.func private @f(tensor<12x2xf32> {shard.sharding = #shard.sharding<@m, [split(0)]>})

// -----

shard.mesh @m [x = 3]
// expected-error @+1 {{unknown reduction 'mean'; choose sum, max or min}}
func.func private @f(tensor<12x2xf32> {shard.sharding = #shard.sharding<@m, [partial(mean)]>})

// -----

shard.mesh @m [x = 3]
// expected-error @+1 {{the list is empty, but needs at least one number}}
func.func private @f(tensor<12x2xf32> {shard.sharding = #shard.sharding<@m, [shard(0, sizes = [])]>})

// -----

// expected-error @+1 {{no shard.mesh is named @m}}
func.func private @f(tensor<12x2xf32> {shard.sharding = #shard.sharding<@m, [replicate]>})

// -----

// expected-note @+1 {{the mesh is declared here}}
shard.mesh @m [x = 3]
// expected-error @+1 {{the sharding has 2 placements, but needs one for each mesh axis, which makes 1}}
func.func private @f(tensor<12x2xf32> {shard.sharding = #shard.sharding<@m, [shard(0), replicate]>})

// -----

// expected-note @+1 {{the mesh is declared here}}
shard.mesh @m [x = 3]
// expected-error @+1 {{argument 0: the sharding cuts dimension 2, but the tensor has 2 dimensions}}
func.func private @f(tensor<12x2xf32> {shard.sharding = #shard.sharding<@m, [shard(2)]>})

// -----

// expected-note @+1 {{the mesh is declared here}}
shard.mesh @m [x = 3]
// expected-error @+1 {{the sharding cuts dimension -1}}
func.func private @f(tensor<12x2xf32> {shard.sharding = #shard.sharding<@m, [shard(-1)]>})

// -----

// expected-note @+1 {{the mesh is declared here}}
shard.mesh @m [x = 3]
// expected-error @+1 {{shard sizes [4, 4, 3] add up to 11, but dimension 0 has extent 12}}
func.func private @f(tensor<12x2xf32> {shard.sharding = #shard.sharding<@m, [shard(0, sizes = [4, 4, 3])]>})

// -----

// expected-note @+1 {{the mesh is declared here}}
shard.mesh @m [x = 3]
// expected-error @+1 {{shard sizes [6, 6] are for 2 ranks, but the mesh axis has 3}}
func.func private @f(tensor<12x2xf32> {shard.sharding = #shard.sharding<@m, [shard(0, sizes = [6, 6])]>})

// -----

// expected-note @+1 {{the mesh is declared here}}
shard.mesh @m [x = 3]
// expected-error @+1 {{shard sizes [13, -1, 0] hold -1, but none may be negative}}
func.func private @f(tensor<12x2xf32> {shard.sharding = #shard.sharding<@m, [shard(0, sizes = [13, -1, 0])]>})

// -----

// expected-note @+1 {{the mesh is declared here}}
shard.mesh @m [x = 2, y = 2]
// expected-error @+1 {{order [1, 1] must be a permutation of [0, 1]}}
func.func private @f(tensor<12x2xf32> {shard.sharding = #shard.sharding<@m, [shard(0), shard(0)], order = [1, 1]>})

// -----

// expected-note @+1 {{the mesh is declared here}}
shard.mesh @m [x = 2, y = 2]
// expected-error @+1 {{shard(0, sizes = ?) is an inner cut of dimension 0, but only the outermost cut may give sizes}}
func.func private @f(tensor<12x2xf32> {shard.sharding = #shard.sharding<@m, [shard(0), shard(0, sizes = ?)]>})

// -----

shard.mesh @m [x = 3]
// expected-error @+1 {{has type 'f32', but only a ranked tensor can be placed}}
func.func private @f(f32 {shard.sharding = #shard.sharding<@m, [replicate]>})

// -----

shard.mesh @m [x = 3]
// expected-error @+1 {{shard.sharding is 3 : i64, but must be a #shard.sharding}}
func.func private @f(tensor<12x2xf32> {shard.sharding = 3})

// -----

shard.mesh @m [x = 3]
// expected-error @+1 {{unknown attribute shard.donated; choose shard.sharding, shard.invariant, shard.donate or shard.no_gradient}}
func.func private @f(tensor<12x2xf32> {shard.donated})

// -----

shard.mesh @m [x = 3]
// expected-error @+1 {{shard.invariant is false, but must be given without a value}}
func.func private @f(tensor<12x2xf32> {shard.invariant = false})

// -----

shard.mesh @m [x = 3]
// expected-error @+1 {{is both invariant and donated}}
func.func private @f(tensor<12x2xf32> {shard.invariant, shard.donate})

// -----

shard.mesh @m [x = 3]
// expected-error @+1 {{result 0: unknown attribute shard.donate; choose shard.sharding}}
func.func private @f() -> (tensor<2xf32> {shard.donate})

// -----

shard.mesh @m [x = 3]
// expected-error @+1 {{shard.whole_shape belongs in a per-rank function}}
func.func private @f(tensor<12x2xf32> {shard.whole_shape = array<i64: 12, 2>})

// -----

shard.mesh @m [x = 3]
// expected-error @+1 {{shard.sharding and shard.whole_shape come together or not at all}}
func.func private @f(tensor<12x2xf32> {shard.sharding = #shard.sharding<@m, [shard(0)]>}) attributes {shard.per_rank = @m}

// -----

shard.mesh @m [x = 3]
// expected-error @+1 {{but its whole shape has 1 dimensions}}
func.func private @f(tensor<12x2xf32> {shard.sharding = #shard.sharding<@m, [shard(0)]>, shard.whole_shape = array<i64: 12>}) attributes {shard.per_rank = @m}

// -----

shard.mesh @m [x = 3]
// expected-error @+1 {{has the negative extent -2}}
func.func private @f(tensor<12x2xf32> {shard.sharding = #shard.sharding<@m, [shard(0)]>, shard.whole_shape = array<i64: 12, -2>}) attributes {shard.per_rank = @m}

// -----

shard.mesh @m [x = 3]
shard.mesh @n [x = 3]
// expected-error @+1 {{is placed on @m, but its function runs on @n}}
func.func private @f(tensor<12x2xf32> {shard.sharding = #shard.sharding<@m, [shard(0)]>, shard.whole_shape = array<i64: 36, 2>}) attributes {shard.per_rank = @n}

// -----

// expected-error @+1 {{no shard.mesh is named @m}}
func.func private @f() attributes {shard.per_rank = @m}

// -----

// expected-error @+1 {{shard.per_rank is unit, but must be the name of a mesh}}
func.func private @f() attributes {shard.per_rank}

// -----

shard.mesh @m [x = 3]
func.func @f() {
  // expected-error @+1 {{shard.sharding has no meaning on tensor.empty}}
  %0 = tensor.empty() {shard.sharding = #shard.sharding<@m, [shard(0)]>} : tensor<2xf32>
  return
}

// -----

shard.mesh @m [x = 2, y = 3]
// expected-error @+2 {{the sharding has root(3), but its axis has coordinates from 0 to 2}}
// expected-note @-2 {{the mesh is declared here}}
func.func private @f(tensor<12xf32> {shard.sharding = #shard.sharding<@m, [root(1), root(3)]>})

// -----

shard.mesh @m [x = 2, y = 3]
// expected-error @+2 {{has both partial(sum) and partial(max), but only one reduction can be pending}}
// expected-note @-2 {{the mesh is declared here}}
func.func private @f(tensor<12xf32> {shard.sharding = #shard.sharding<@m, [partial(sum), partial(max)]>})
