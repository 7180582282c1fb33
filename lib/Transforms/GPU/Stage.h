// The work of one kernel: a structured op on buffers, or what is left of its reduction.
#pragma once

#include "GPU/Builders.h"

namespace shardroute {

struct Stage {
  /// An operand, and its element at each point of the loops.
  struct Access {
    /// An input may also be a scalar.
    mlir::Value buffer;
    mlir::AffineMap map;

    /// How many elements apart two neighbouring points of that loop are. Unknown counts as far.
    int64_t distanceAlong(unsigned loop) const;
    /// Whether that loop alone picks the position in some dimension.
    bool isIndexedBy(unsigned loop) const;
  };

  struct Output : Access {
    /// Set if all points of the serial loops update the same element, which can wait in a register.
    bool isAccumulated = false;
    /// For such an output, the op that adds a term to it, if terms may be combined in any order.
    mlir::Operation *combiner = nullptr;
    /// What the body gives: the term if there is a combiner, and otherwise the new element.
    mlir::Value yielded;
  };

  /// The op must have static shapes, and outlive the stage.
  static Stage of(mlir::linalg::LinalgOp op);

  /// Whether two points of the loop may update the same element.
  bool isSerial(unsigned loop) const;
  /// Whether the points of the serial loops may be shared between threads all the same.
  bool canSplit() const;

  Shape extents;
  llvm::SmallVector<Access> inputs;
  llvm::SmallVector<Output> outputs;
  /// Without one, each input is a term of the output with the same number.
  mlir::Block *body = nullptr;
};

} // namespace shardroute
