// The arithmetic of halos: which of a rank's steps read only its own elements, and what the others
// read.
#pragma once

#include "shardroute/Core/Resharding.h"

namespace shardroute::runtime {

/// A box of one rank's steps.
struct Tile {
  /// One for each window.
  std::vector<Span> steps;
  /// Those of `Halo::reads`, which is too slow to ask for every tile of thousands of ranks.
  int64_t elementsRead;
  /// The rank holds all that it reads. Other tiles are edges.
  bool isInterior;
};

class Halo {
public:
  /// The resharding has windows.
  explicit Halo(const Resharding &resharding);

  /// They cover the rank's steps once.
  std::vector<Tile> tiles(int64_t rank) const;
  /// A single span along each window, which may pass the tensor's ends.
  Part reads(int64_t rank, const Tile &tile) const;
  /// The elements of the tensor that the rank's steps read.
  Part reach(int64_t rank) const;
  /// Those of what all of its edges read, one edge after another.
  int64_t edgeElements(int64_t rank) const;

  const Layout from, to;

private:
  void addTiles(std::vector<Tile> &tiles, Tile partial, const Part &steps, const Part &held) const;

  std::vector<Window> windows;
  bool hasInterior;
};

/// Fills a tensor of `edgeElements` with what the edges read.
ReshardSteps haloSteps(const Resharding &resharding, int64_t rank);

} // namespace shardroute::runtime
