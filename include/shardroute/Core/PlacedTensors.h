// Where a program's tensors lie.
#pragma once

#include "shardroute/Core/Layout.h"
#include "shardroute/Executable.h"

namespace shardroute::runtime {

/// A tensor that is neither an argument nor a result.
struct InnerValue {
  /// As in "linalg.matmul, line 7".
  std::string origin;
  std::string elementType;
  Layout layout;
};

/// A view of what a `RankProgram` says of them.
struct PlacedTensors {
  const Shape &mesh;
  std::span<const TensorInfo> arguments, results;
  std::span<const std::optional<Layout>> argumentLayouts, resultLayouts;
  std::span<const InnerValue> innerValues;
};

} // namespace shardroute::runtime
