// How an op can be cut. Ops describe this, and propagation, which names no op, decides.
#pragma once

#include "Partition/PartBuilder.h"

#include <llvm/ADT/SmallBitVector.h>
#include <mlir/IR/IRMapping.h>

#include <functional>

namespace shardroute {

/// The shardings under which an op runs. Those of scalars are null.
struct OpSharding {
  bool isLike(const OpSharding &other) const {
    return operands == other.operands && results == other.results;
  }

  llvm::SmallVector<ShardingAttr, 3> operands;
  llvm::SmallVector<ShardingAttr, 1> results;
  /// How many ranks do the same work, or idle beside the one that does.
  double redundancy = 1;
  /// The tensors whose placements it adopted: operands, and after them results.
  llvm::SmallVector<unsigned, 2> sources;
};

struct ShardingRule;

/// One rank's share of an op, while that is built.
struct LocalOp {
  /// A copy of the op that works on the parts.
  mlir::Operation *clone() const;
  const Layout &operandLayout(unsigned number) const;
  const Layout &resultLayout(unsigned number = 0) const;

  PartBuilder &builder;
  mlir::Operation *op;
  const ShardingRule &rule;
  const OpSharding &plan;
  llvm::SmallVector<mlir::Value> operands;
  llvm::SmallVector<mlir::Type> resultTypes;
  /// The values that the op's regions use from outside, whole.
  mlir::IRMapping &captures;
};

/// The parts of an op's results.
struct LocalResults {
  LocalResults(mlir::Operation *op)
      : values(op->getResults()) {} // NOLINT(google-explicit-constructor)
  explicit LocalResults(llvm::SmallVector<mlir::Value, 2> values) : values(std::move(values)) {}

  llvm::SmallVector<mlir::Value, 2> values;
};

/// An op works through factors, as an einsum does through its letters, and each dimension of its
/// tensors runs along one. Cutting a factor cuts all of those alike. A gather is
///
///   (row, column), (request) -> (request, column)
struct ShardingRule {
  struct Factor {
    enum class Kind : uint8_t {
      /// Blocks are independent, but for results that lack the factor and so reduce over it.
      Plain,
      /// Positions refer to it, so cutting it makes rows travel.
      Indexed,
      /// It counts positions. One axis can cut both it and an indexed factor.
      Request,
    };

    int64_t extent;
    Kind kind = Kind::Plain;
    /// It is among the `inner` factors of a dimension, and so can seldom be cut.
    bool isInner = false;
  };

  /// Position `offset + i * stride` of the factor stands for `width` positions of the dimension,
  /// from `i * width` on.
  struct Dim {
    /// Absent if the op needs the dimension whole.
    std::optional<unsigned> factor;
    int64_t offset = 0, stride = 1, width = 1;
    /// Instead, the factor slides a window along it. The op gets its own halos, so any cut of the
    /// dimension will do, and one like the factor's moves least.
    bool slides = false;
    /// The op needs runs of neighbours along it, which a hashed part lacks.
    bool needsRuns = false;
    /// The factors that make up `width`, outermost first. One can be cut if each rank has a single
    /// position of all before it.
    llvm::SmallVector<unsigned, 2> inner;

    bool operator==(const Dim &) const = default;
  };

  struct Tensor {
    /// Null for a scalar.
    mlir::RankedTensorType type;
    llvm::SmallVector<Dim, 4> dims;
    /// What combines the terms that are left by cutting a factor which a result lacks. The operand
    /// from which that result starts has it too, and so counts once.
    std::optional<Reduction> reduction;
    /// For an operand that gives only a shape.
    bool unread = false;
    /// If set, the op reads this in place of its operand, which is a pad or a slice of it.
    mlir::Value source;

    bool has(unsigned factor) const {
      return llvm::any_of(dims, [&](const Dim &dim) { return dim.factor == factor; });
    }
  };

  /// For an op whose tensors all have one shape, and work element by element.
  static ShardingRule alike(mlir::TypeRange operands, mlir::TypeRange results);

  /// Whether the dimension can be cut, whatever is done with the others.
  bool canCut(const Dim &dim) const { return dim.factor && !factors[*dim.factor].isInner; }

  llvm::SmallVector<Factor> factors;
  llvm::SmallVector<Tensor, 3> operands;
  llvm::SmallVector<Tensor, 1> results;
  /// The operand like which the result is placed unless it is told otherwise, wherever it is made.
  std::optional<unsigned> resultFollows;
  /// Along an axis where that operand is not cut, the result stays as it is made.
  bool keepsOtherCuts = false;
  /// Whether the op makes sense where all its tensors are absent, so that it can run on a root.
  bool allowsAbsence = false;
  /// Whether running the op on terms of these operands gives terms of its results. Null for never.
  std::function<bool(const llvm::SmallBitVector &terms, Reduction)> isLinear;
  /// What reaches the busiest rank within the op. Null for nothing.
  std::function<double(Grid &, const OpSharding &)> exchangedBytes;
  /// Null if a clone will do.
  std::function<LocalResults(const LocalOp &)> build;
};

/// For an op on static types.
std::optional<ShardingRule> ruleOf(mlir::Operation *op);

// Each family of ops has a file. These give nothing for an op of another family.
std::optional<ShardingRule> indexRule(mlir::Operation *op);
std::optional<ShardingRule> lineRule(mlir::Operation *op);
std::optional<ShardingRule> bagRule(mlir::Operation *op);
std::optional<ShardingRule> computeRule(mlir::Operation *op);
std::optional<ShardingRule> shapeRule(mlir::Operation *op);

/// Strategies are costed by the size of a row, which the type lacks where groups differ in it. They
/// count on a hash to spread any index that was not made from a layout. The op indexes `dims`
/// dimensions as one.
mlir::Operation *describeRows(mlir::Operation *routed, const Layout &table, int64_t dim,
                              bool isIndexFromLayout, int64_t dims = 1);
/// A hashed index counts as such, since one hash then picks both the askers and the owners.
bool isHashed(const Layout &layout);

/// Rewrites ops that have no rule as ops that have one.
void exposeRules(mlir::func::FuncOp function);

/// Whether a tensor can be made anew under any sharding: it is undefined, or all one scalar.
bool isUniform(mlir::Value value);

} // namespace shardroute
