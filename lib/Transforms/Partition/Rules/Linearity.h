// Which scalar computations a pending reduction can pass through.
#pragma once

#include "Support/Support.h"

namespace shardroute {

/// f16 and bf16, whose terms must be added in f32 before anything rounds them again.
bool isNarrowFloat(mlir::Type type);

/// Follows terms through ops on scalars, or through elementwise ops.
class Linearity {
public:
  explicit Linearity(Reduction reduction) : reduction(reduction) {}

  void addTerms(mlir::Value value) { states[value] = State::Terms; }
  /// Must see ops in the order in which they run.
  void visit(mlir::Operation *op);
  /// Whether reducing the ranks' values gives what the reduced terms would have given.
  bool holdsTerms(mlir::Value value) const { return stateOf(value) == State::Terms; }

private:
  enum class State : uint8_t { Independent, Terms, Spoiled };

  State stateOf(mlir::Value value) const { return states.lookup(value); }
  bool keepsSum(mlir::Operation *op) const;
  /// Whether the value may stand beside terms as it is on every rank.
  bool fitsAmongTerms(mlir::Value value) const;

  Reduction reduction;
  llvm::SmallDenseMap<mlir::Value, State, 8> states;
};

/// The reduction that the op's result of that number does, if collectives can finish it.
std::optional<Reduction> reductionOf(mlir::linalg::LinalgOp op, unsigned result);

} // namespace shardroute
