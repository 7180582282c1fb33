// The seam for GPUs of one node that use each other's memory. Each rank has one window, which its
// mates map. Tables stay where their users put them, since only their owners read those.
#pragma once

#include "shardroute/Core/Nodes.h"

#include <cstddef>

namespace shardroute::runtime {

struct Founders;

/// A window starts with what barriers keep there. The rest is laid out anew by each visit.
inline constexpr int64_t windowHeaderBytes = int64_t{mostMates} * 64 + 256;
inline constexpr int64_t mostWindowBytes = int64_t{64} << 30;

// NOLINTBEGIN(modernize-avoid-c-arrays): kernels take these, and std::array is host code.

/// The ranks of a group that lie on one node, in the group's order.
struct Mates {
  int32_t count, self;
  /// The place of each among all that map each other, which names its words in a header.
  uint8_t seats[mostMates];
  std::byte *windows[mostMates];
};

// NOLINTEND(modernize-avoid-c-arrays)

/// What a barrier tells one mate: which entries of a list in the window are meant for it.
struct Note {
  int64_t begin, end;
};

struct Rendezvous {
  /// A static string, for messages.
  const char *name;
  /// Stands for the layout of the windows. Mates that bring another one abort the world.
  uint64_t signature;
  /// Device memory with a note for each mate and from each, or both null.
  const Note *outgoing = nullptr;
  Note *incoming = nullptr;
};

class PeerMemory {
public:
  virtual ~PeerMemory() = default;

  /// Collective over the world, whose ranks have all drained and give the same size. Windows only
  /// grow, and keep their addresses. All ranks succeed, or all get the same error.
  virtual Status reserve(const Founders &world, int64_t bytes) = 0;
  virtual int64_t reservedBytes() const = 0;

  /// For ranks of the world that map each other, of which this rank is one.
  virtual Mates matesOf(std::span<const int> ranks) const = 0;

  /// Later work sees all that the mates' earlier work did. If that cannot be, the world is aborted,
  /// and later work leaves all windows alone.
  virtual void barrier(const Mates &mates, const Rendezvous &rendezvous) = 0;
};

} // namespace shardroute::runtime
