// Reverse-mode differentiation of a list of ops. The same code serves a function on tensors and the
// scalar body of a `linalg` op.
#pragma once

#include "Gradients/Term.h"

#include <functional>

namespace shardroute::gradients {

class Pullback;

/// For each op that can be differentiated, how its results' cotangents reach its operands. A rule
/// runs only if some result has a cotangent, and may build ops that turn out not to be needed.
class RuleTable {
public:
  using Rule = std::function<llvm::LogicalResult(mlir::Operation *, Pullback &)>;

  RuleTable();

  /// `Op` is an op or an op interface.
  template <typename Op, typename Body>
  void add(Body body) {
    Rule rule = [body](mlir::Operation *op, Pullback &pullback) -> llvm::LogicalResult {
      if constexpr (std::is_void_v<decltype(body(llvm::cast<Op>(op), pullback))>)
        return body(llvm::cast<Op>(op), pullback), llvm::success();
      else
        return body(llvm::cast<Op>(op), pullback);
    };
    entries.push_back({[](mlir::Operation *op) { return llvm::isa<Op>(op); }, std::move(rule)});
  }

  /// Null if the op has none.
  const Rule *find(mlir::Operation *op) const;

private:
  struct Entry {
    bool (*matches)(mlir::Operation *);
    Rule rule;
  };
  std::vector<Entry> entries;
};

void addBagRules(RuleTable &rules);
void addControlRules(RuleTable &rules);
void addElementwiseRules(RuleTable &rules);
void addLinalgRules(RuleTable &rules);
void addPerRankRules(RuleTable &rules);
void addShardRules(RuleTable &rules);
void addTensorRules(RuleTable &rules);

class Pullback {
public:
  /// Differentiates `ops`, which are in order, with respect to `sources`.
  Pullback(mlir::ImplicitLocOpBuilder &builder, llvm::SmallVector<mlir::Operation *> ops,
           mlir::ValueRange sources);

  /// Whether the value is a float that depends on a source.
  bool wants(mlir::Value primal) const { return active.contains(primal); }
  /// The sum of the terms so far. Null stands for zero.
  mlir::Value cotangentOf(mlir::Value primal) const { return cotangents.lookup(primal); }
  mlir::Value cotangentOrZeros(mlir::Value primal);
  /// Adds a term to the value's cotangent, if that is wanted.
  void add(mlir::Value primal, mlir::Value term);
  /// For a rule that has added its term itself.
  void replace(mlir::Value primal, mlir::Value sum) { cotangents[primal] = sum; }

  /// For a rule that has put another op in the place of its own, which has no users left.
  void retire(mlir::Operation *op);

  /// Carries the cotangents that have been added back to the sources.
  llvm::LogicalResult run();

  mlir::ImplicitLocOpBuilder &builder;
  /// Whether the f32 terms that overlapping windows give an element are summed in f64.
  bool widensF32 = false;

private:
  llvm::SmallVector<mlir::Operation *> ops;
  llvm::DenseSet<mlir::Value> active;
  llvm::DenseMap<mlir::Value, mlir::Value> cotangents;
  /// Kept until the end, since their results are keys of the maps.
  llvm::SmallVector<mlir::OwningOpRef<mlir::Operation *>> retired;
};

/// Erases those of the ops whose results are not used, or only by others that are erased.
void eraseUnused(llvm::ArrayRef<mlir::Operation *> ops);

/// The ops from `first` up to the block's terminator, if it has one.
llvm::SmallVector<mlir::Operation *> opsFrom(mlir::Block &block, size_t first = 0);

} // namespace shardroute::gradients
