// A program written by hand against the runtime's ABI, as the compiler would emit it:
//
//   rows = table[index];  table[index] += rows
//
// The table is sharded by rows and donated, and the exchange is the padded one.
#pragma once

#include "Runtime/Conformance/Backend.h"
#include "shardroute/Runtime/Plan/Program.h"

namespace shardroute::runtime {

/// An executable that has this code, and no arguments or results.
Executable executableOf(World &world, Code code);

class Lookup {
public:
  static constexpr int64_t rowsPerRank = 4, width = 3, positions = 20;

  static Executable compile(World &world);
  /// The same through the windows of GPUs, of which every `perNode` are mates. One that is roomy
  /// needs windows of several MiB.
  static Executable compileForNodes(World &world, int perNode, bool isRoomy = false);
  /// What a rank moves in one call.
  static Traffic traffic(int ranks);

  /// Makes the tensors of a call, at addresses of their own.
  Lookup(World &world, int round);

  /// Puts the first table back, and the positions for `round`.
  void load(int round);
  void setFirstPosition(int64_t position);

  Status run(Plan &plan);
  /// Passes an index that is one position short.
  Status runWithWrongShape(Plan &plan);
  void expectResults() const;
  const float *table() const { return table_.data(); }

private:
  Status runWith(Plan &plan, int64_t indexExtent);
  int64_t rowAskedFor(int rank, int64_t entry) const;

  World &world_;
  Device &device_;
  int round_ = 0;
  DeviceArray<float> table_, rows_;
  DeviceArray<int64_t> index_;
};

} // namespace shardroute::runtime
