#include "shardroute/Runtime/Exchanges/Peers.h"

#include "shardroute/Core/BucketSizes.h"
#include "shardroute/Core/Errors.h"
#include "shardroute/Core/ExchangeLog.h"
#include "shardroute/Runtime/Device/Trace.h"
#include "shardroute/Runtime/World/Rank.h"

#include <algorithm>
#include <cstring>

namespace shardroute::runtime {
namespace {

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

int64_t rowBytesOf(const AccumulateParams &sum) { return sum.width * byteWidth(sum.type); }

/// A row of zeros follows the source's parts, for the slots that name nothing.
struct RelayScratch : PeerScratch {
  RelayScratch(int64_t ranks, const PeerRelayParams &params)
      : PeerScratch(ranks, params.stagingBytes),
        parts(add((ranks + 1) * int64_t{sizeof(TablePart)})), zeros(add(rowBytesOf(params.sum))),
        order(add(2 * params.sum.count * params.sum.slotBytes)) {}

  int64_t parts, zeros, order;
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
    rank.kernels().accumulateParts(sum, addends().data(), rank.size(), rowBounds[rank.rank()],
                                   table);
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

Visit resumeTake(Rank &rank, std::byte *scratch) { return {rank, "peer_take", 0, {scratch}}; }

/// A copy that had to be allocated lasts as long as the visit.
Visit beginTake(Rank &rank, const PeerTakeParams &params, const int64_t *rowBounds,
                const std::byte *table, Staging staging) {
  const RowsParams &rows = params.rows;
  const int64_t ownRows = rowBounds[rank.rank() + 1] - rowBounds[rank.rank()];
  Visit visit(rank, "peer_take", params.stagingBytes, staging);
  const bool began =
      visit.begin({visit.share("a table", table, rows.outer * ownRows * rows.rowBytes)});
  visit.reading() = {began && visit.findParts(rows.outer, rows.rowBytes, rowBounds, visit.parts()),
                     0};
  return visit;
}

/// Copies an order, with the row of the source that its slot names in place of each entry. That is
/// `sourceRows` for none.
template <typename Slot>
void followSlots(const PeerRelayParams &params, int64_t sourceRows, const Slot *order,
                 const Slot *slots, Slot *followed) {
  const int64_t count = params.sum.count, wrapBy = params.wrap ? sourceRows : 0;
  // Decoding them in their own order brings them into the cache, before they are read at random.
  for (int64_t entry = 0; entry < count; ++entry) {
    const int64_t row = slots[entry] < 0 ? slots[entry] + wrapBy : slots[entry];
    followed[entry] = static_cast<Slot>(0 <= row && row < sourceRows ? row : sourceRows);
  }
  for (int64_t place = 0; place < count && order[place] >= 0; ++place)
    followed[count + place] = followed[order[count + place]];
  std::copy_n(order, count, followed);
}

/// Of the source's rows that have been added, those that lie on peers.
template <typename Slot>
int64_t countForeignRows(std::span<const Addends> all, const PartedTable &source) {
  const int64_t first = source.bounds[source.own], end = source.bounds[source.own + 1],
                zeros = source.bounds[source.count - 1];
  int64_t foreign = 0;
  for (const Addends &of : all)
    for (Slot row :
         std::span(static_cast<const Slot *>(of.order) + of.count + of.begin, of.end - of.begin))
      foreign += int64_t{row < first} + int64_t{row >= end} - int64_t{row == zeros};
  return foreign;
}

template <typename Slot>
void relay(Rank &rank, const PeerRelayParams &params, const int64_t *rowBounds,
           const int64_t *addendBounds, const int64_t *sourceBounds, void *table, const void *order,
           const std::byte *source, const void *slots, Staging staging) {
  const AccumulateParams &sum = params.sum;
  const int64_t rowBytes = rowBytesOf(sum),
                ownRows = sourceBounds[rank.rank() + 1] - sourceBounds[rank.rank()];
  const RelayScratch layout(rank.size(), params);
  Visit visit(rank, "peer_relay", params.stagingBytes, staging);
  followSlots(params, sourceBounds[rank.size()], static_cast<const Slot *>(order),
              static_cast<const Slot *>(slots), visit.at<Slot>(layout.order));
  if (!visit.begin({visit.share("a table", source, sum.outer * ownRows * rowBytes),
                    visit.at<std::byte>(layout.order)}))
    return;
  auto *parts = visit.at<TablePart>(layout.parts);
  if (!visit.findParts(sum.outer, rowBytes, sourceBounds, parts))
    return visit.end(0);
  std::fill_n(visit.at<std::byte>(layout.zeros), rowBytes, std::byte{});
  parts[rank.size()] = {visit.at<std::byte>(layout.zeros), 0, 0};
  const PartedTable parted{parts, sourceBounds, rank.size() + 1, rank.rank()};
  visit.accumulate(sum, rowBounds, addendBounds, &parted, table);
  if (auto logger = ReadLogger::ifWanted(rank)) {
    logger->addPulled(visit.addends(), 2 * sum.slotBytes);
    for (const Addends &of : visit.addends())
      logger->addRows(sourceBounds, sum.outer * rowBytes, of.order, sum.slotBytes,
                      {of.count + of.begin, of.end - of.begin}, /*wrap=*/false);
  }
  visit.end(countForeignRows<Slot>(visit.addends(), parted) * sum.outer * rowBytes +
            visit.countPulled() * 2 * sum.slotBytes);
}

} // namespace

int64_t peerScratchBytes(int64_t ranks, int64_t stagingBytes) {
  return PeerScratch(ranks, stagingBytes).bytes();
}

int64_t peerScratchBytes(int64_t ranks, const PeerRelayParams &params) {
  return RelayScratch(ranks, params).bytes();
}

void peerTake(Rank &rank, const PeerTakeParams &params, const int64_t *rowBounds,
              const std::byte *table, const void *slots, void *list, Staging staging) {
  const Visit visit = beginTake(rank, params, rowBounds, table, staging);
  peerRead(rank, params.rows, rowBounds, slots, list, staging.scratch);
  peerClose(rank, staging.scratch);
}

void peerOpen(Rank &rank, const PeerTakeParams &params, const int64_t *rowBounds,
              const std::byte *table, std::byte *scratch) {
  beginTake(rank, params, rowBounds, table, {scratch, /*mayAllocate=*/false});
}

void peerRead(Rank &rank, const RowsParams &params, const int64_t *rowBounds, const void *slots,
              void *list, std::byte *scratch) {
  const Visit visit = resumeTake(rank, scratch);
  if (!visit.reading().hasAllParts)
    return;
  visit.reading().bytesOfPeers += rank.kernels().takeFromParts(
      params, {visit.parts(), rowBounds, rank.size(), rank.rank()}, slots, list);
  if (auto logger = ReadLogger::ifWanted(rank))
    logger->addRows(rowBounds, params.outer * params.rowBytes, slots, params.slotBytes,
                    {0, params.count}, params.wrap);
}

void peerClose(Rank &rank, std::byte *scratch) {
  const Visit visit = resumeTake(rank, scratch);
  visit.end(visit.reading().bytesOfPeers);
}

void peerPool(Rank &rank, const PeerPoolParams &params, const int64_t *rowBounds,
              const std::byte *table, BagInputs inputs, void *pooled, Staging staging) {
  const int64_t rowBytes = params.pool.width * byteWidth(params.pool.type),
                ownRows = rowBounds[rank.rank() + 1] - rowBounds[rank.rank()];
  Visit visit(rank, "peer_pool", params.stagingBytes, staging);
  if (!visit.begin({visit.share("a table", table, ownRows * rowBytes)}))
    return;
  if (!visit.findParts(1, rowBytes, rowBounds, visit.parts()))
    return visit.end(0);
  if (auto logger = ReadLogger::ifWanted(rank)) {
    const BagsParams &bags = params.pool.bags;
    std::vector<int64_t> positions(bags.entries), counts(bags.count);
    rank.kernels().bagEntries({bags, sizeof(int64_t)}, inputs, positions.data(), counts.data());
    logger->addRows(rowBounds, rowBytes, positions.data(), sizeof(int64_t), {0, bags.entries},
                    /*wrap=*/false);
  }
  visit.end(rank.kernels().poolParts(
      params.pool, {visit.parts(), rowBounds, rank.size(), rank.rank()}, inputs, pooled));
}

void peerAdd(Rank &rank, const PeerAddParams &params, const int64_t *rowBounds,
             const int64_t *addendBounds, void *table, const std::byte *order,
             const std::byte *addends, Staging staging) {
  const AccumulateParams &sum = params.sum;
  const int64_t rowBytes = sum.outer * rowBytesOf(sum);
  Visit visit(rank, "peer_add", params.stagingBytes, staging);
  // The order lies in the plan's own memory.
  if (!visit.begin({visit.share("a tensor to add", addends, sum.count * rowBytes), order}))
    return;
  for (int peer = 0; peer < rank.size(); ++peer)
    if (!visit.exposureOf(peer)[0] && (addendBounds[peer + 1] - addendBounds[peer]) * rowBytes > 0)
      return visit.end(0);
  visit.accumulate(sum, rowBounds, addendBounds, nullptr, table);
  const int64_t entryBytes = rowBytes + 2 * sum.slotBytes;
  if (auto logger = ReadLogger::ifWanted(rank))
    logger->addPulled(visit.addends(), entryBytes);
  visit.end(visit.countPulled() * entryBytes);
}

void peerRelay(Rank &rank, const PeerRelayParams &params, const int64_t *rowBounds,
               const int64_t *addendBounds, const int64_t *sourceBounds, void *table,
               const void *order, const std::byte *source, const void *slots, Staging staging) {
  auto *typed = params.sum.slotBytes == 4 ? relay<int32_t> : relay<int64_t>;
  typed(rank, params, rowBounds, addendBounds, sourceBounds, table, order, source, slots, staging);
}

} // namespace shardroute::runtime
