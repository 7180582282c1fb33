// `shard.call` as a type for each function, such as `calls::Take`, which `isa` and `walk` know.
#pragma once

#include "Support/Support.h"
#include "shardroute/Runtime/Params.h"

#include <cstring>
#include <type_traits>

namespace shardroute {

/// A function of the runtime, with all that is constant in a call of it.
struct BoundCallee {
  /// On the world, unless `group` says otherwise. It has a result for each tensor that it writes.
  CallOp call(mlir::ImplicitLocOpBuilder &builder, mlir::ValueRange buffers,
              int64_t group = 0) const;

  Callee callee;
  Shape words, tables;
};

/// The bounds of each list of sizes, one after another.
Shape tablesOf(llvm::ArrayRef<Shape> sizes);

namespace calls {

template <Callee Function, typename Struct>
class TypedCall : public CallOp {
public:
  using Params = Struct;
  using CallOp::CallOp;

  static bool classof(mlir::Operation *op) {
    auto call = llvm::dyn_cast<CallOp>(op);
    return call && call.getCallee() == Function;
  }

  static BoundCallee with(const Params &params = {}, llvm::ArrayRef<int64_t> tables = {}) {
    static_assert(std::is_empty_v<Params> || std::has_unique_object_representations_v<Params>);
    Shape words(std::is_empty_v<Params> ? 0 : sizeof(Params) / 8);
    if constexpr (!std::is_empty_v<Params>)
      std::memcpy(words.data(), &params, sizeof(Params));
    return {Function, words, tables.vec()};
  }

  /// The verifier has counted the words.
  Params params() {
    Params params;
    std::memcpy(&params, getWords().data(), sizeof(Params));
    return params;
  }
};

#define GET_TYPED_CALLS
#include "shardroute/Dialect/Callees.inc"

} // namespace calls

/// Lets one-shot bufferization convert `shard.call`.
void registerCallBufferization(mlir::DialectRegistry &registry);

} // namespace shardroute
