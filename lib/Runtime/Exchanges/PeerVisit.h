// Reading the memory of other CPU ranks in place, between two barriers.
#pragma once

#include "shardroute/Core/BucketSizes.h"
#include "shardroute/Core/Errors.h"
#include "shardroute/Core/ExchangeLog.h"
#include "shardroute/Runtime/Device/Trace.h"
#include "shardroute/Runtime/Exchanges/Peers.h"
#include "shardroute/Runtime/World/Rank.h"

#include <algorithm>
#include <cstring>

namespace shardroute::runtime {

using TablePart = PartedTable::Part;

/// How a gather stands between its two barriers.
struct Reading {
  /// Otherwise a rank has failed the call.
  bool hasAllParts;
  int64_t bytesOfPeers;
};

/// Each rank's exposure, what a kernel is told of it, and the staged copy.
struct PeerScratch : PartOffsets {
  PeerScratch(int64_t ranks, int64_t stagingBytes)
      : exposures(add(ranks * int64_t{sizeof(Exposure)} + int64_t{sizeof(Reading)})),
        reading(exposures + ranks * int64_t{sizeof(Exposure)}),
        sources(add(ranks * int64_t{std::max(sizeof(Addends), sizeof(TablePart))})),
        staging(add(stagingBytes)) {}

  int64_t exposures, reading, sources, staging;
};

/// Tells a log whose memory a rank has read. The kernels give only the total, and are no slower for
/// this, since it is worked out apart from them, and only for a log that asks.
class ReadLogger {
public:
  static std::optional<ReadLogger> ifWanted(Rank &rank) {
    ExchangeLog *log = rank.communicator().log();
    return log && log->splitsReads ? std::optional(ReadLogger(rank, *log)) : std::nullopt;
  }

  /// Of a table with these bounds. Slots that name nothing are skipped.
  void addRows(const int64_t *bounds, int64_t rowBytes, const void *slots, int64_t slotBytes,
               Span places, bool wrap) const {
    const int64_t rows = bounds[ranks];
    for (int64_t place = places.start; place < places.end(); ++place) {
      int64_t row = slotBytes == 4 ? static_cast<const int32_t *>(slots)[place]
                                   : static_cast<const int64_t *>(slots)[place];
      row += wrap && row < 0 ? rows : 0;
      if (0 <= row && row < rows)
        log.addRead(static_cast<int>(std::upper_bound(bounds, bounds + ranks, row) - bounds - 1),
                    rowBytes);
    }
  }

  /// The entries of each rank's order that `accumulate` has read.
  void addPulled(std::span<const Addends> all, int64_t entryBytes) const {
    for (const Addends &of : all)
      log.addRead(static_cast<int>(of.rank), (of.end - of.begin) * entryBytes);
  }

private:
  ReadLogger(Rank &rank, ExchangeLog &log) : log(log), ranks(rank.size()) {}

  ExchangeLog &log;
  int ranks;
};

/// One stay of all ranks in each other's memory.
class PeerVisit {
public:
  PeerVisit(Rank &rank, const char *name, int64_t stagingBytes, Staging staging)
      : rank(rank), name(name), stagingBytes(stagingBytes), layout(rank.size(), stagingBytes),
        scratch(staging.scratch), mayAllocate(staging.mayAllocate) {}

  /// `data` where peers can read it. If there is no such place, this fails the call and gives null.
  const std::byte *share(const char *what, const std::byte *data, int64_t bytes) {
    if (rank.communicator().isShared(data, bytes))
      return data;
    if (rank.communicator().sharing() == Sharing::None) {
      rank.deferFailure(invalidArgument("the program reads other ranks' memory, but this world's "
                                        "ranks share none; lower it with another strategy"));
      return nullptr;
    }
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

  /// The first barrier. Says whether it was passed.
  bool begin(const Exposure &mine) const {
    rank.communicator().expose(name, mine,
                               {at<Exposure>(layout.exposures), static_cast<size_t>(rank.size())});
    return rank.communicator().status().ok();
  }

  void end(int64_t bytesOfPeers) const { rank.communicator().conceal(name, bytesOfPeers); }

  /// Describes the table that the ranks have exposed first. Says whether all could.
  bool findParts(int64_t outer, int64_t rowBytes, const int64_t *bounds, TablePart *parts) const {
    for (int peer = 0; peer < rank.size(); ++peer) {
      parts[peer] = {exposureOf(peer)[0], (bounds[peer + 1] - bounds[peer]) * rowBytes, rowBytes};
      if (!parts[peer].data && outer * parts[peer].outerPitch > 0)
        return false;
    }
    return true;
  }

  /// Adds what the ranks have exposed: their addends, or else rows of `source`, and their orders.
  void accumulate(const AccumulateParams &sum, const int64_t *rowBounds,
                  const int64_t *addendBounds, const PartedTable *source, void *table) const {
    for (int peer = 0; peer < rank.size(); ++peer)
      addends()[peer] = {.order = exposureOf(peer)[1],
                         .list = exposureOf(peer)[0],
                         .count = addendBounds[peer + 1] - addendBounds[peer],
                         .rank = peer,
                         .source = source};
    rank.kernels().accumulateParts(sum, addends().data(), nullptr, rank.size(),
                                   rowBounds[rank.rank()], rank.sumTarget(table));
  }

  /// The entries of peers' orders that `accumulate` has read.
  int64_t countPulled() const {
    int64_t pulled = 0;
    for (const Addends &of : addends())
      pulled += of.rank == rank.rank() ? 0 : of.end - of.begin;
    return pulled;
  }

  template <typename T>
  T *at(int64_t offset) const {
    return reinterpret_cast<T *>(scratch + offset);
  }
  const Exposure &exposureOf(int peer) const { return at<Exposure>(layout.exposures)[peer]; }
  Reading &reading() const { return *at<Reading>(layout.reading); }
  TablePart *parts() const { return at<TablePart>(layout.sources); }
  std::span<Addends> addends() const {
    return {at<Addends>(layout.sources), static_cast<size_t>(rank.size())};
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

} // namespace shardroute::runtime
