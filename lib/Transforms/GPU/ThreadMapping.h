// Which thread visits which points of a stage's loops.
#pragma once

#include "GPU/Stage.h"

namespace shardroute {

/// Some of a stage's loops, counted through by one number. The first varies fastest.
struct LoopOrder {
  void insert(size_t place, unsigned loop, int64_t extent) {
    loops.insert(loops.begin() + place, loop);
    extents.insert(extents.begin() + place, extent);
  }
  int64_t points() const { return product(extents); }

  llvm::SmallVector<unsigned> loops;
  llvm::SmallVector<int64_t> extents;
};

/// A loop of extent 1 is in neither order.
struct ThreadMapping {
  /// The extents must be positive.
  static ThreadMapping of(const Stage &stage);

  int64_t lanes() const { return warpLanes * groups; }

  /// If a reduction is split, the lanes stand in here for the first of the serial loops.
  LoopOrder threads;
  LoopOrder serial;
  /// Set if the first loop of `threads` comes again as the third, which counts its tiles. The last
  /// tile may reach past the loop's end.
  bool isTiled = false;
  /// Lane l visits the serial points l, l + lanes(), and so on. The lanes of a group are neighbours
  /// in a warp, and combine what they have. If there are several groups, each leaves a partial
  /// result for the next stage.
  int64_t warpLanes = 1, groups = 1;
};

} // namespace shardroute
