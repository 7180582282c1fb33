// The one description of what collectives do to a tensor's shape.
#pragma once

#include "shardroute/Core/Layout.h"

#include <optional>

namespace shardroute {

struct Cut {
  int64_t dim;
  /// Empty if they are left out, or are not known yet.
  Shape sizes;
};

/// The ranks' inputs form one tensor, of which each then gets a part.
struct Transfer {
  /// How the inputs are cut. Absent if each is the whole, or a term of it.
  std::optional<Cut> from;
  /// How the results are cut. Absent if each is the whole.
  std::optional<Cut> to;
  std::optional<Reduction> reduction;
  /// The rank that alone has the input, or alone gets the result.
  std::optional<int64_t> sourceRoot, targetRoot;
};

/// A transfer with all that its op, mesh and rank reveal. In a specialized function that is
/// everything, and a root of `scatter` or `gather` shows as a cut that gives it the whole.
struct ResolvedTransfer : Transfer {
  Shape wholeShape;
  Shape resultShape;
};

} // namespace shardroute
