#ifndef SHARDROUTE_TRANSFORMS_PASSES_TD
#define SHARDROUTE_TRANSFORMS_PASSES_TD

include "mlir/Pass/PassBase.td"

class Shard_Pass<string name, list<string> moreDialects = []>
    : Pass<"shard-" # name, "::mlir::ModuleOp"> {
  let dependentDialects = !listconcat(moreDialects, [
    "::shardroute::ShardDialect", "::mlir::arith::ArithDialect", "::mlir::linalg::LinalgDialect",
    "::mlir::memref::MemRefDialect", "::mlir::scf::SCFDialect", "::mlir::tensor::TensorDialect"
  ]);
}

defvar ExplainOption = Option<"explain", "explain", "bool", "false", "Emit a remark for each decision">;

def KeepCalleePlacementsPass : Shard_Pass<"keep-callee-placements"> {
  let summary = "Carries the placements that a function states over to its calls";
  let description = [{
    Puts a `shard.redistribute` on each operand and result of a call for which the callee states a
    sharding without `sizes = ?`, so that inlining loses none. Refuses a `func.call` from a function on
    whole tensors to a per-rank one, which takes `shard.call_per_rank`, and one from a per-rank one to one that states shardings.
  }];
}

def VerifySupportedPass : Shard_Pass<"verify-supported"> {
  let summary = "Refuses ops and types that cannot be compiled";
  let description = [{
    Needs calls to have been inlined. Changes nothing.

    Accepts functions of one block on tensors of the dialect's element types, and in them: `shard`,
    `math`, and `arith` without its `scaling` ops; `linalg`'s structured ops and `softmax`;
    `scf.for` and `scf.if`; and of `tensor`, `bitcast`, `cast`, `collapse_shape`, `concat`, `dim`, `empty`,
    `expand_shape`, `extract`, `extract_slice`, `from_elements`, `generate`, `insert`,
    `insert_slice`, `pad`, `reshape` and `splat`.
  }];
}

def CarryAsBitsPass : Shard_Pass<"carry-as-bits"> {
  let summary = "Puts integers in place of the elements that are only copied";
  let description = [{
    Unsigned integers, 8-bit floats and complex numbers become signless integers of their width, so no
    later pass knows them. An argument or a result keeps its type as `shard.element_type`. `tensor.bitcast`,
    and `arith.extf` of an 8-bit float, become arithmetic on those bits.

    Refuses any other op that would [look at their values](indexing.md#element-types).
  }];
}

def BindPass : Shard_Pass<"bind"> {
  let summary = "Binds each `?` of meshes and of functions on whole tensors";
  let description = [{
    Sets the open mesh axis from `ranks` and the arguments' shapes from `shapes`, and refines all
    other types from them. A program without a mesh gets one. Per-rank functions keep their `?`
    until `shard-specialize`.

    Leaves static meshes, and static types in every function on whole tensors. Reads and writes at
    [positions from data](indexing.md#positions-from-data) have become index ops. A `tensor.empty` that
    is read becomes zeros, and `overflow`, `exact` and all of `fastmath` but `reassoc` are dropped.
  }];
  let options = [
    Option<"ranks", "ranks", "int64_t", "0", "The number of ranks; 0 takes it from the mesh">,
    ListOption<"shapes", "shapes", "std::string", "Each argument's shape, as in 10x3 or scalar">
  ];
}

def PlaceResultsPass : Shard_Pass<"place-results"> {
  let summary = "States where each result will lie";
  let description = [{
    Needs static types and a static mesh. Gives each result the `shard.sharding` that
    `shard-partition` would, and changes nothing else.
  }];
}

def VjpPass : Shard_Pass<"vjp", ["::mlir::math::MathDialect"]> {
  let summary = "Makes each function on whole tensors give its gradients too";
  let description = [{
    Needs static types, and a placement on each result; without one, its cotangent is replicated.

    Leaves functions that take one more argument for each float result, its cotangent, and give one
    more result for each float argument without `shard.no_gradient`, its gradient. Each is placed like
    the value that its `shard.adjoint_of` numbers, with `replicate` for `partial`. An op between those
    arguments and results needs [a rule](gradients.md#rules).
  }];
  let options = [
    Option<"accumulator", "accumulator", "std::string", [{"f64"}],
      "f64 or f32: how the f32 gradients of overlapping windows are summed">
  ];
}

def PartitionPass : Shard_Pass<"partition"> {
  let summary = "Turns each function on whole tensors into one function for all ranks";
  let description = [{
    Needs static types and a static mesh. [Propagates placements](propagation.md) from arguments,
    results and `shard.redistribute` to all other tensors, and moves operands that lie otherwise than
    their op needs them.

    Leaves per-rank functions. An extent that differs between ranks is `?`. Redistributions have
    become collectives, and index ops whose rows must travel have become `routed_gather` and
    `routed_add`. The functions of `call_per_rank` are inlined.
  }];
  let options = [
    ExplainOption,
    Option<"noImplicitGather", "no-implicit-gather", "bool", "false",
      "Refuse to assemble a tensor for an op that cannot be cut, instead of warning">,
    Option<"memoryWeight", "memory-weight", "double", "0",
      "How many bytes a plan may send to keep one byte less on a rank">
  ];
}

def LowerIndexOpsPass : Shard_Pass<"lower-index-ops"> {
  let summary = "Lowers index ops to routes, collectives and local kernels";
  let description = [{
    Needs per-rank functions. Ops with the same index and table layout get the same strategy, so that
    they can share its route. `auto` takes the one with the least estimated time on the backend,
    among those that apply and fit the workspace limit. A forced one that does not apply is an error.

    The backends are `threads`; `cuda`, or `cuda-nccl` for GPUs that cannot map each other's memory;
    and three for processes: `mpi` if they share no memory, `mpi-node` if those of a node do, and
    `mpi-shared` if all tensors lie in that memory. For several nodes, give `ranks-per-node` too.

    Leaves no index op, but for local ones whose indexed extent is still `?`, and those that
    `shard-specialize` has yet to fold: with several indices, along a dimension, or with `set`. Run it
    again after that pass.
  }];
  let options = [
    Option<"strategy", "strategy", "std::string", [{"auto"}],
      "auto, direct, planned, bucketed, padded or all_gather">,
    Option<"accumulator", "accumulator", "std::string", [{"f64"}], "f64 or f32: how f32 is summed">,
    ExplainOption,
    Option<"backend", "backend", "std::string", [{"threads"}], "Where the program will run">,
    Option<"capacityFactor", "capacity-factor", "double", "0",
      "Shrinks each bucket to this many even shares of a rank's positions; 0 does not">,
    Option<"workspaceLimit", "workspace-limit", "int64_t", "-1",
      "The bytes that auto may use for one route; -1 is no limit">,
    Option<"fallback", "fallback", "std::string", [{""}],
      "For a program that did not fit: auto takes this strategy, or else the smallest">,
    Option<"ranksPerNode", "ranks-per-node", "int64_t", "0",
      "Every so many ranks are a node; 0 is 8 GPUs, or all CPUs">
  ];
}

def ShareRoutesPass : Shard_Pass<"share-routes"> {
  let summary = "Computes and exchanges equal routes once, outside loops";
  let description = [{
    Needs lowered index ops. Routes and their exchanges are pure values, so this is loop-invariant
    code motion and common subexpression elimination. What depends only on invariant arguments also
    leaves branches. Each `check` stays where its op was, and so does all within a loop or branch
    that may differ between ranks.
  }];
}

def VerifyStaticPass : Shard_Pass<"verify-static"> {
  let summary = "Proves that the host never needs the contents of a tensor";
  let description = [{
    Refuses a size, stride, loop bound or branch that depends on tensor contents, and such a position
    if it cannot become an index op. Refuses a collective under a loop or branch that may differ
    between ranks. Changes nothing.
  }];
}

def HoistInvariantsPass : Shard_Pass<"hoist-invariants"> {
  let summary = "Moves what depends only on invariant arguments into a function of its own";
  let description = [{
    Needs per-rank functions that are not yet specialized, so that all ranks hoist alike.

    Leaves, for a function with invariant arguments or with ops on constants, a second one that `shard.prepare` names. It
    takes those arguments and returns the state: their routes, and copies of them where needed. The
    first function takes the state as further arguments marked `shard.state`, and no longer uses its
    invariant arguments.
  }];
}

def SplitBackwardPass : Shard_Pass<"split-backward"> {
  let summary = "Moves what computes gradients into a function of its own";
  let description = [{
    Needs per-rank functions that `shard-vjp` has made, with routes shared and invariants hoisted.
    They are not yet specialized, so that all ranks split alike.

    Leaves each function without cotangents and gradients, but with further results marked
    `shard.residual`. It keeps every route and collective that needs no cotangent. A second function,
    whose `shard.forward` names the first, takes the cotangents, the residual and the state, and gives
    the gradients. It makes fills, broadcasts, reshapes and scalars again instead of taking them.
  }];
}

def RelayRowsPass : Shard_Pass<"relay-rows"> {
  let summary = "Adds gathered rows where they lie, instead of storing them first";
  let description = [{
    Needs per-rank functions that are not yet specialized, so that all ranks decide alike.

    Leaves a `peer_relay` for each `peer_add` whose addends come from a `peer_take` that nothing else
    uses, if they outnumber their table's rows, have at least 32 bytes each, and would take 1 MiB.
  }];
}

def CombineCollectivesPass : Shard_Pass<"combine-collectives"> {
  let summary = "Makes one collective of several small ones that do not depend on each other";
  let description = [{
    Needs per-rank functions that are not yet specialized, so that all ranks decide alike. Takes
    `all_reduce`, `all_gather`, `reduce_scatter` and `all_to_all` of at most 1 MiB, in equal blocks,
    whose neighbours are no ops of the dialect.

    Leaves one op for up to 64 of one kind, axis and element type, and up to 16 MiB. Their users come after it.
  }];
}

def SpecializePass : Shard_Pass<"specialize"> {
  let summary = "Fixes the shapes of per-rank functions for one rank";
  let description = [{
    Needs a static mesh. Numbers the collectives, which from then on cannot be erased, keeps only the
    rank's own group in tables that list all groups, and refines all types from the rank's local shapes.
    Removes each `reshard` in which no rank sends anything and this rank's tensor stays as it is.

    Leaves static types, and the rank in `shard.rank`. Ops keep their tables for all ranks, so ranks
    with equal shapes get equal functions.
  }];
  let options = [
    Option<"rank", "rank", "int64_t", "0", "The rank">,
    ListOption<"shapes", "shapes", "std::string",
      "Each argument's local shape, if the function does not state its placements">
  ];
}

def VerifyBoundsPass : Shard_Pass<"verify-bounds"> {
  let summary = "Proves that `tensor` ops stay within their tensors";
  let description = [{
    Needs static types. Refuses an `extract`, an `insert` or a slice unless the intervals of the
    constants and loop counters that it depends on keep it in bounds. Likewise the dimension of a
    `tensor.dim`, and a loop's step, which must be positive. Changes nothing.
  }];
}

def LowerToCallsPass : Shard_Pass<"lower-to-calls"> {
  let summary = "Turns kernels and collectives into calls of the runtime";
  let description = [{
    Needs specialized functions with no index ops.

    Leaves `shard.call` as the only op of the dialect, with a tensor for each output and for scratch
    memory, and the locations of the checks in the module's `shard.sites`. A `take` or `spread`
    that only feeds an `all_to_all` shares its call, so that the rank's own rows are not copied again.
    A sum into a constant fill writes that constant itself. The preparer gets a call for each planned
    exchange, which sets its memory aside; `shard.planned_bytes` bounds that. `shard.groups` and
    `shard.reshards` list what `prepare` must set up. An input of `broadcast` or `scatter` that the
    rank does not read is not computed.
  }];
  let options = [
    Option<"device", "device", "std::string", [{"cpu"}], "cpu or cuda, which need different scratch">
  ];
}

def WidenSumsPass : Shard_Pass<"widen-sums"> {
  let summary = "Makes `linalg` sums of f16 and bf16 add in f32";
  let description = [{
    A sum is any chain of `addf`, `subf` and `fma` on an accumulator, and becomes one `addf`. Its
    products of f16 or bf16 are made in f32.

    Leaves sums that are narrowed once, at their end.
  }];
  let options = [
    Option<"accumulator", "accumulator", "std::string", [{"f32"}], "f64 or f32: how f32 is summed">
  ];
}

def CallProductsPass : Shard_Pass<"call-products"> {
  let summary = "Turns matrix products into calls of the runtime";
  let description = [{
    Needs static types. Takes every contraction of f32 or f64, named or generic, whose sums have at
    least 5 terms, whose matrices take at least 4,096 multiplications, and whose extents fit an i32.
    Products of two vectors stay.

    Transposes become flags, and a fill with zero is not done. An operand that is no batch of
    matrices as it lies is transposed first. Factors of f16 or bf16 are converted to f32 first. The
    windows of a convolution with at least 8 filters for each are copied into a matrix, a tile at a time.
  }];
  let options = [
    Option<"device", "device", "std::string", [{"cpu"}], "cpu or cuda, which want different tiles">,
    Option<"sparesMemory", "spares-memory", "bool", "false", "Neither convert factors nor copy windows">
  ];
}

def FusePass : Shard_Pass<"fuse"> {
  let summary = "Computes elements where they are read, instead of storing them";
  let description = [{
    Needs static types. Fills, broadcasts and transposes are fused into every structured op that reads
    them. Elementwise ops, and reductions of up to 9 terms, are fused if one loop nest of the same
    block does all the reading, also through slices and reshapes, and no element is computed twice.
    A select on a loop counter's bound is dropped where all steps keep the bound.

    Leaves `linalg.generic` and `linalg.fill` as the only structured ops, none of them empty.
  }];
}

def ReuseTensorsPass : Shard_Pass<"reuse-tensors"> {
  let summary = "Chooses destinations with which bufferization needs fewer buffers and copies";
  let description = [{
    Needs fused functions. An elementwise op overwrites an input that nothing reads later, unless that
    is an argument which is not donated. Each op that updates a fill gets a fill of its own.
  }];
}

def OverlapHalosPass : Shard_Pass<"overlap-halos"> {
  let summary = "Lets halos travel while the interior is computed";
  let description = [{
    Needs calls on tensors. Splits a call of `halo` into `halo_begin` and `halo_end`, around the
    structured ops that follow it and do not need its result.
  }];
}

def OverlapCollectivesPass : Shard_Pass<"overlap-collectives"> {
  let summary = "Lets collectives travel beside the work that does not touch them";
  let description = [{
    Needs calls on tensors. Splits a call of `move`, `reduce_scatter` or `all_reduce` in two, if products
    or structured ops of at least 65,536 steps fit between. The first half comes as early as its input allows, and
    the second as late as its users do. Neither passes another call of the runtime, but for a product.
  }];
}

def BufferizePass : Shard_Pass<"bufferize", ["::mlir::bufferization::BufferizationDialect"]> {
  let summary = "Turns tensors into buffers, and results into output arguments";
  let description = [{
    Needs static types, and `shard.call` as the only op of the dialect. Writes no argument that is
    not donated.

    Leaves functions without results, in which no allocation outlives a loop's iteration.
    `shard.donors` names, for each output, the donated argument that it is computed in, or -1.
  }];
}

def TileGathersPass : Shard_Pass<"tile-gathers"> {
  let summary = "Gathers rows a few at a time, and computes on them while they are in the cache";
  let description = [{
    Needs buffers, and calls for the CPU. Takes each local or `direct` gather of at least 1 MiB that
    is read only by the `linalg.generic` ops right after it, row by row.

    Leaves a loop over tiles of the index in their place, and a buffer for one tile. Rows of up to 16
    bytes are not even copied there, in a tile that names only the rank's own, if the ops reduce nothing.
  }];
}

def DefineDivisionPass : Shard_Pass<"define-division"> {
  let summary = "Keeps integer division from ending the process";
  let description = [{
    Needs arithmetic on scalars, as bufferization leaves it. As in numpy, a quotient or remainder by
    zero becomes 0, and the least integer over -1 wraps.
  }];
}

def MapToThreadsPass : Shard_Pass<"map-to-threads", ["::mlir::affine::AffineDialect"]> {
  let summary = "Deals all work on elements out to the threads of a GPU";
  let description = [{
    Needs buffers. Each `linalg` op gets a thread for each element of its result, numbered so that
    neighbouring threads touch neighbouring memory. A reduction with an associative combiner is shared
    between the threads of a warp, and a long one between stages, which pass partial results through
    new buffers. Scalars that are read from buffers are computed by one thread, and kept in buffers.

    Leaves every access to an element within an `scf.parallel` of one dimension, in which each run of
    32 iterations is a warp to `gpu.shuffle`.
  }];
}

def PlanWorkspacePass : Shard_Pass<"plan-workspace"> {
  let summary = "Places all temporaries in one buffer";
  let description = [{
    Needs allocations of static size. Buffers whose lives do not overlap share memory.

    Leaves no allocation. Each function takes the workspace as its last argument, and gives its
    size in `shard.workspace_bytes`.
  }];
}

def OutlineLoopsPass : Shard_Pass<"outline-loops", ["::mlir::LLVM::LLVMDialect"]> {
  let summary = "Gives each structured op a function of its own, for the CPU";
  let description = [{
    Needs planned functions. Equal ops share a function, so a layer that repeats is compiled once,
    and LLVM never sees a function whose loops grow with the program. Where a view starts is an
    argument, so the tiles of a convolution share code too. A buffer that is read twice is passed once.

    Leaves calls of internal functions.
  }];
}

def VectorizePass : Shard_Pass<"vectorize", ["::mlir::vector::VectorDialect"]> {
  let summary = "Turns structured ops into loops on vectors, for the CPU";
  let description = [{
    Needs buffers of static size. Merges and orders loops by their strides, tiles transposes, and puts
    the loop with the cheapest accesses on the lanes. Reductions are regrouped into subtotals, in an
    order that follows from the shapes alone.

    Leaves those ops whose body has control flow or reads a buffer, or whose maps are not linear.
  }];
}

def CallVectorMathPass
    : Shard_Pass<"call-vector-math", ["::mlir::LLVM::LLVMDialect", "::mlir::vector::VectorDialect"]> {
  let summary = "Computes `exp`, `tanh` and their like with glibc's vector functions";
  let description = [{
    Needs scalars and vectors. The code needs x86-64 and libmvec of glibc 2.35, whose error is at most
    4 ulp. Scalars use it too, so an element's value does not depend on its place. f16 and bf16 are
    computed in f32.
  }];
  let options = [Option<"isa", "isa", "std::string", [{"sse"}], "sse or avx2">];
}

def OutlineKernelsPass : Shard_Pass<"outline-kernels", ["::mlir::gpu::GPUDialect"]> {
  let summary = "Turns loops over threads into kernels and launches";
  let description = [{
    Needs planned functions. A kernel takes the host's scalars, and each buffer as a flat one that
    starts at its first element. Offsets are 32 bits wide where they fit. Equal kernels are shared.

    Leaves the kernels in a `gpu.module`, and a call of `launch` in place of each `scf.parallel`.
  }];
}

def PlaceOnDevicePass : Shard_Pass<"place-on-device",
    ["::mlir::cf::ControlFlowDialect", "::mlir::LLVM::LLVMDialect", "::mlir::NVVM::NVVMDialect"]> {
  let summary = "Has constants and kernels put on the device when the program is prepared";
  let description = [{
    Needs outlined kernels, and refuses an op that would touch a device's elements from the host.
    Math functions come from the CUDA toolkit's libdevice; one that it lacks is an error.

    Leaves constants at the end of the workspace, and the kernels as PTX in `@shardroute_ptx`. The
    function that prepares uploads the first, and loads the second.
  }];
  let options = [
    Option<"libdevice", "libdevice", "std::string", [{""}],
      "The path of libdevice; by default that of a Python package, of CUDA_HOME, or of the toolkit">
  ];
}

def LowerToLLVMPass : Shard_Pass<"lower-to-llvm", ["::mlir::LLVM::LLVMDialect"]> {
  let summary = "Lowers functions on buffers to the LLVM dialect";
  let description = [{
    Needs planned functions. Gives shifts and conversions that MLIR leaves undefined
    [one value](compute.md#accuracy), and drops `fastmath`, `overflow` and `exact`.

    Leaves, for each function `@f`, `void shardroute_entry_f(void *context, void *const *buffers)`,
    where `buffers` has a pointer for each argument that is not invariant.
  }];
}

def UnshardPass : Shard_Pass<"unshard"> {
  let summary = "Rewrites a program as plain loops for one device";
  let description = [{
    Needs static types. The result uses no route, kernel or collective, so it is a reference for
    them. It skips bad positions instead of reporting them.

    Leaves nothing of the dialect.
  }];
  let options = [
    Option<"accumulator", "accumulator", "std::string", [{"f64"}], "f64 or f32: how f32 is summed">
  ];
}

#endif
