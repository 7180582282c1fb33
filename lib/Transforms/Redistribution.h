// Moves a tensor from one placement to another, on a mesh of one axis. Placements are canonical;
// see Propagation.h.
#pragma once

#include "Support.h"

namespace shardroute {

/// The type of the ranks' parts, with `?` where they differ.
mlir::RankedTensorType localType(mlir::RankedTensorType whole, const Placement &placement);

class Redistributor {
public:
  Redistributor(mlir::ImplicitLocOpBuilder &builder, AxisAttr axis, int64_t ranks)
      : builder(builder), axis(axis), ranks(ranks) {}

  /// The ranks' parts under `to`, from their parts under `from`.
  mlir::Value move(mlir::Value local, const Placement &from, const Placement &to);

  /// The parts of a tensor that is all `scalar`, or undefined if that is null. Nothing travels.
  mlir::Value fill(mlir::RankedTensorType whole, const Placement &placement, mlir::Value scalar);

  /// The most bytes that reach one rank in `move`.
  int64_t bytesReceived(mlir::RankedTensorType whole, const Placement &from,
                        const Placement &to) const;

private:
  mlir::Value toTerms(mlir::Value replicated, Reduction reduction);

  mlir::ImplicitLocOpBuilder &builder;
  AxisAttr axis;
  int64_t ranks;
};

} // namespace shardroute
