#include "shardroute/Runtime/Peers.h"

#include "CPU/Kernels.h"
#include "shardroute/Runtime/BucketSizes.h"
#include "shardroute/Runtime/Errors.h"
#include "shardroute/Runtime/Rank.h"
#include "shardroute/Runtime/Trace.h"

#include <algorithm>
#include <cstring>

namespace shardroute::runtime {
namespace {

/// Each rank's exposure, what a kernel is told of it, and the staged copy.
struct PeerScratch : PartOffsets {
  PeerScratch(int64_t ranks, int64_t stagingBytes)
      : exposures(add(ranks * int64_t{sizeof(Exposure)})),
        sources(
            add(ranks * int64_t{std::max(sizeof(cpu::Addends), sizeof(cpu::PartedTable::Part))})),
        staging(add(stagingBytes)) {}

  int64_t exposures, sources, staging;
};

/// One stay of all ranks in each other's memory.
class Visit {
public:
  Visit(Rank &rank, const char *name, int64_t stagingBytes, Staging staging)
      : rank(rank), name(name), stagingBytes(stagingBytes), layout(rank.size(), stagingBytes),
        scratch(staging.scratch), mayAllocate(staging.mayAllocate) {}

  /// `data` where peers can read it. If there is no such place, this fails the call and gives null.
  const std::byte *share(const char *what, const std::byte *data, int64_t bytes) {
    if (rank.communicator().isShared(data, bytes))
      return data;
    if (bytes <= stagingBytes) {
      Trace::Span span("copy");
      return static_cast<std::byte *>(std::memcpy(scratch + layout.staging, data, bytes));
    }
    if (mayAllocate) {
      Result<Buffer> copy = rank.communicator().allocateShared(bytes);
      if (!copy.ok()) {
        rank.deferFailure(copy.status());
        return nullptr;
      }
      allocated = std::move(*copy);
      return static_cast<std::byte *>(std::memcpy(allocated.get(), data, bytes));
    }
    rank.deferFailure(invalidArgument(
        "the program was compiled for shared tensors, but ", what,
        " lies in memory that other ranks cannot read; take it from World::allocate"));
    return nullptr;
  }

  /// Calls `read(exposures)` between the barriers, which returns the bytes that it read of peers.
  template <typename Read>
  void run(const Exposure &mine, Read read) const {
    std::span all(reinterpret_cast<Exposure *>(scratch + layout.exposures), rank.size());
    rank.communicator().expose(name, mine, all);
    if (rank.communicator().status().ok())
      rank.communicator().conceal(name, read(all));
  }

  template <typename Source>
  Source *sources() const {
    return reinterpret_cast<Source *>(scratch + layout.sources);
  }

private:
  Rank &rank;
  const char *name;
  int64_t stagingBytes;
  PeerScratch layout;
  std::byte *scratch;
  bool mayAllocate;
  Buffer allocated;
};

} // namespace

int64_t peerScratchBytes(int64_t ranks, int64_t stagingBytes) {
  return PeerScratch(ranks, stagingBytes).bytes();
}

void peerTake(Rank &rank, const PeerTakeParams &params, const int64_t *rowBounds,
              const std::byte *table, const void *slots, void *list, Staging staging) {
  const RowsParams &rows = params.rows;
  auto pitchOf = [&](int peer) { return (rowBounds[peer + 1] - rowBounds[peer]) * rows.rowBytes; };
  Visit visit(rank, "peer_take", params.stagingBytes, staging);
  const std::byte *shared = visit.share("a table", table, rows.outer * pitchOf(rank.rank()));
  visit.run({shared}, [&](std::span<const Exposure> all) -> int64_t {
    auto *parts = visit.sources<cpu::PartedTable::Part>();
    for (int peer = 0; peer < rank.size(); ++peer) {
      if (!all[peer][0] && rows.outer * pitchOf(peer) > 0)
        return 0;
      parts[peer] = {all[peer][0], pitchOf(peer), rows.rowBytes};
    }
    return rank.device().hostKernels()->takeFromParts(
        rows, {parts, rowBounds, rank.size(), rank.rank()}, slots, list);
  });
}

void peerAdd(Rank &rank, const PeerAddParams &params, const int64_t *rowBounds,
             const int64_t *addendBounds, void *table, const std::byte *order,
             const std::byte *addends, Staging staging) {
  const AccumulateParams &sum = params.sum;
  const int64_t rowBytes = sum.outer * sum.width * byteWidth(sum.type);
  Visit visit(rank, "peer_add", params.stagingBytes, staging);
  // The order lies in the plan's own memory.
  const Exposure mine = {visit.share("a tensor to add", addends, sum.count * rowBytes), order};
  visit.run(mine, [&](std::span<const Exposure> all) -> int64_t {
    auto *sources = visit.sources<cpu::Addends>();
    for (int peer = 0; peer < rank.size(); ++peer) {
      const int64_t count = addendBounds[peer + 1] - addendBounds[peer];
      if (!all[peer][0] && count * rowBytes > 0)
        return 0;
      sources[peer] = {.order = all[peer][1], .list = all[peer][0], .count = count, .rank = peer};
    }
    rank.device().hostKernels()->accumulate(sum, sources, rank.size(), {}, rowBounds[rank.rank()],
                                            table);
    int64_t pulled = 0;
    for (const cpu::Addends &source : std::span(sources, rank.size()))
      pulled += source.rank == rank.rank() ? 0 : source.end - source.begin;
    return pulled * (rowBytes + 2 * sum.slotBytes);
  });
}

} // namespace shardroute::runtime
