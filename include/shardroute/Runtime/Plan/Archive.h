// A program that was compiled ahead of time, as it lies in an object file.
#pragma once

#include "shardroute/Runtime/Plan/Program.h"

#include <string>
#include <vector>

/// The one symbol that such an object defines.
struct shardroute_compiled { // NOLINT(readability-identifier-naming): a C name.
  /// The `archiveVersion` that it was compiled for. This field stays first in every release.
  int64_t version;
  const char *archive;
  /// For each code of the archive, `prepare` or null, and then `run`.
  const shardroute::runtime::EntryPoint *functions;
};

namespace shardroute::runtime {

/// Covers all that generated code relies on: the archive, Calls.h, the kernels' parameters and the
/// sizes of their scratch memory. A change to any of these needs a new version.
inline constexpr int64_t archiveVersion = 4;

/// What all ranks' programs hold besides machine code.
struct Archive {
  struct Rank {
    /// Its place in `codes`.
    int64_t code;
    std::vector<TensorInfo> arguments, results;
  };

  DLDeviceType device = kDLCPU;
  std::string explanation, warnings;
  /// Without their functions.
  std::vector<Code> codes;
  std::vector<Rank> ranks;
  std::vector<std::optional<Layout>> argumentLayouts, resultLayouts;

  std::string encode() const;
};

} // namespace shardroute::runtime
