// What stands behind a `Program`.
#pragma once

#include "shardroute/Core/Layout.h"

#include <optional>
#include <string>
#include <vector>

namespace shardroute::jit {

/// An argument or a result as it is declared.
struct Parameter {
  ElementType type;
  /// The whole shape if there is a sharding, and else the local one. Negative where it is open.
  Shape shape;
  /// Absent in a per-rank function that states no placement, and for a result that is left open.
  std::optional<Sharding> sharding;
  bool invariant = false;
  bool donated = false;
  bool noGradient = false;
  /// Whether a result's rounding errors may be as large as those of the arguments, however small it
  /// is.
  bool mayCancel = true;

  /// As in "tensor<?x3xf32>".
  std::string typeName() const;
  /// Whether `extents` could be the declared shape.
  bool accepts(const Shape &extents) const;
};

struct Source {
  std::string text;
  std::string name;
  std::string entry;
  /// Identifies the text and the entry, equally in every process.
  std::string digest;

  /// The sizes of the axes of the entry's mesh. Negative where one is open.
  Shape mesh;
  bool perRank = false;
  /// Whether floats may round otherwise than in the reference: in a sum, or a function of `math`.
  bool sumsFloats = false;
  std::vector<Parameter> arguments, results;
};

} // namespace shardroute::jit
