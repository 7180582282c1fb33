// A static mesh, and the shardings on it.
#pragma once

#include "Support/Support.h"

#include <memory>

namespace shardroute {

/// Makes `axis` the innermost cut of its dimension. Sizes survive only on the outermost cut.
void cutInnermost(Sharding &sharding, int64_t axis, Placement cut);

/// Shardings from here are canonical, so that those which mean the same compare equal: an axis of
/// one rank replicates, and neither default sizes nor an order that changes nothing are listed.
class Grid {
public:
  explicit Grid(MeshOp mesh);

  MeshOp mesh() const { return mesh_; }
  const Shape &sizes() const { return sizes_; }
  int64_t axes() const { return std::ssize(sizes_); }

  ShardingAttr replicated() const { return replicated_; }
  ShardingAttr canonical(Sharding sharding, mlir::RankedTensorType whole) const;
  /// Null stands for replicated.
  ShardingAttr canonical(ShardingAttr stated, mlir::RankedTensorType whole) const;
  /// The same, but replicated along these axes.
  ShardingAttr replicatedAlong(llvm::ArrayRef<int64_t> axes, ShardingAttr sharding,
                               mlir::RankedTensorType whole) const;
  ShardingAttr resolved(ShardingAttr sharding, mlir::RankedTensorType whole) const {
    return replicatedAlong(sharding.getValue().pendingAxes(), sharding, whole);
  }

  const Layout &layout(mlir::RankedTensorType whole, ShardingAttr sharding);
  /// The type of the ranks' parts, with `?` where they differ.
  mlir::RankedTensorType localType(mlir::RankedTensorType whole, ShardingAttr sharding);
  /// The bytes of the largest part.
  double mostBytes(mlir::RankedTensorType whole, ShardingAttr sharding);

  /// For messages. On one axis, this is just the placement.
  std::string describe(ShardingAttr sharding) const;

private:
  struct Placed {
    Layout layout;
    mlir::RankedTensorType localType;
    std::optional<double> mostBytes;
  };

  Placed &placed(mlir::RankedTensorType whole, ShardingAttr sharding);

  MeshOp mesh_;
  Shape sizes_;
  ShardingAttr replicated_;
  llvm::DenseMap<std::pair<mlir::Type, mlir::Attribute>, std::unique_ptr<Placed>> placed_;
};

} // namespace shardroute
