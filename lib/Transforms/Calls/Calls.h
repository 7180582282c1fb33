// Building `shard.call`.
#pragma once

#include "Support/Support.h"

#include <cstring>
#include <type_traits>

namespace shardroute {

/// The words of a parameter struct of the runtime, followed by the bounds of each list of sizes.
template <typename Params>
Shape callParams(const Params &params, llvm::ArrayRef<Shape> sizes = {}) {
  static_assert(std::has_unique_object_representations_v<Params> &&
                alignof(Params) == sizeof(int64_t));
  Shape words(sizeof(Params) / sizeof(int64_t));
  std::memcpy(words.data(), &params, sizeof(Params));
  for (const Shape &list : sizes)
    llvm::append_range(words, boundsOf(list));
  return words;
}

/// The struct at the front of a call's parameters, or null if they are too few.
template <typename Params>
std::optional<Params> paramsOf(CallOp call) {
  if (call.getParams().size() * sizeof(int64_t) < sizeof(Params))
    return std::nullopt;
  Params params;
  std::memcpy(&params, call.getParams().data(), sizeof(Params));
  return params;
}

/// Lets one-shot bufferization convert `shard.call`.
void registerCallBufferization(mlir::DialectRegistry &registry);

} // namespace shardroute
