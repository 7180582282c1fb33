// Builds the ops of a per-rank function, whose numbers may differ between ranks.
#pragma once

#include "Partition/Grid.h"

namespace shardroute {

class PartBuilder : public mlir::ImplicitLocOpBuilder {
public:
  using OfRank = llvm::function_ref<int64_t(int64_t rank)>;

  explicit PartBuilder(Grid &grid)
      : ImplicitLocOpBuilder(grid.mesh().getLoc(), grid.mesh().getContext()), grid(grid) {}

  AxisAttr axis(llvm::ArrayRef<int64_t> axes) const { return axisAttr(grid.mesh(), axes); }
  /// An entry for each member of a group along the axes, or of each group if those differ.
  mlir::DenseI64ArrayAttr table(const Shape &axes, OfRank entry);

  /// A number that depends only on a rank's coordinates along the axes.
  mlir::OpFoldResult byRank(const Shape &axes, OfRank number);
  /// A number that depends only on a rank's spans along one dimension of a layout.
  mlir::OpFoldResult byRank(const Layout &layout, int64_t dim, OfRank number);
  mlir::OpFoldResult extent(const Layout &layout, int64_t dim);
  llvm::SmallVector<mlir::OpFoldResult> extents(const Layout &layout);

  /// Parts that are all `scalar`, or undefined if that is null.
  mlir::Value uniform(mlir::RankedTensorType whole, ShardingAttr sharding, mlir::Value scalar = {});
  /// For a type that says more or less of the same extents.
  mlir::Value castTo(mlir::Type type, mlir::Value tensor);

  Grid &grid;
};

} // namespace shardroute
