#include "shardroute/Runtime/Exchanges/Peers.h"

#include "Exchanges/PeerVisit.h"

namespace shardroute::runtime {
namespace {

int64_t rowBytesOf(const AccumulateParams &sum) { return sum.width * byteWidth(sum.type); }

/// A row of zeros follows the source's parts, for the slots that name nothing.
struct RelayScratch : PeerScratch {
  RelayScratch(int64_t ranks, const PeerRelayParams &params)
      : PeerScratch(ranks, params.stagingBytes),
        parts(add((ranks + 1) * int64_t{sizeof(TablePart)})), zeros(add(rowBytesOf(params.sum))),
        order(add(2 * params.sum.count * params.sum.slotBytes)) {}

  int64_t parts, zeros, order;
};

PeerVisit resumeTake(Rank &rank, std::byte *scratch) { return {rank, "peer_take", 0, {scratch}}; }

/// A copy that had to be allocated lasts as long as the visit.
PeerVisit beginTake(Rank &rank, const PeerTakeParams &params, const int64_t *rowBounds,
                    const std::byte *table, Staging staging) {
  const RowsParams &rows = params.rows;
  const int64_t ownRows = rowBounds[rank.rank() + 1] - rowBounds[rank.rank()];
  PeerVisit visit(rank, "peer_take", params.stagingBytes, staging);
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
  const int64_t count = params.sum.count;
  const Slot none = static_cast<Slot>(sourceRows), wrapBy = params.wrap ? none : 0;
  // Decoding them in their own order brings them into the cache, before they are read at random.
  for (int64_t entry = 0; entry < count; ++entry) {
    const Slot row = slots[entry] < 0 ? slots[entry] + wrapBy : slots[entry];
    followed[entry] = 0 <= row && row < none ? row : none;
  }
  for (int64_t place = 0; place < count && order[place] >= 0; ++place)
    followed[count + place] = followed[order[count + place]];
  std::copy_n(order, count, followed);
}

/// Of the source's rows that have been added, those that lie on peers.
template <typename Slot>
int64_t countForeignRows(std::span<const Addends> all, const PartedTable &source) {
  // In the width of a slot, these loops are vectorized.
  auto bound = [&](int64_t part) { return static_cast<Slot>(source.bounds[part]); };
  const Slot first = bound(source.own), end = bound(source.own + 1),
             zeros = bound(source.count - 1);
  int64_t foreign = 0;
  for (const Addends &of : all) {
    Slot found = 0;
    for (Slot row :
         std::span(static_cast<const Slot *>(of.order) + of.count + of.begin, of.end - of.begin))
      found += Slot{row < first} + Slot{row >= end} - Slot{row == zeros};
    foreign += found;
  }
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
  PeerVisit visit(rank, "peer_relay", params.stagingBytes, staging);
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
  const PeerVisit visit = beginTake(rank, params, rowBounds, table, staging);
  peerRead(rank, params.rows, rowBounds, slots, list, staging.scratch);
  peerClose(rank, staging.scratch);
}

void peerOpen(Rank &rank, const PeerTakeParams &params, const int64_t *rowBounds,
              const std::byte *table, std::byte *scratch) {
  beginTake(rank, params, rowBounds, table, {scratch, /*mayAllocate=*/false});
}

void peerRead(Rank &rank, const RowsParams &params, const int64_t *rowBounds, const void *slots,
              void *list, std::byte *scratch) {
  const PeerVisit visit = resumeTake(rank, scratch);
  if (!visit.reading().hasAllParts)
    return;
  visit.reading().bytesOfPeers += rank.kernels().takeFromParts(
      params, {visit.parts(), rowBounds, rank.size(), rank.rank()}, slots, list);
  if (auto logger = ReadLogger::ifWanted(rank))
    logger->addRows(rowBounds, params.outer * params.rowBytes, slots, params.slotBytes,
                    {0, params.count}, params.wrap);
}

void peerClose(Rank &rank, std::byte *scratch) {
  const PeerVisit visit = resumeTake(rank, scratch);
  visit.end(visit.reading().bytesOfPeers);
}

void peerPool(Rank &rank, const PeerPoolParams &params, const int64_t *rowBounds,
              const std::byte *table, BagInputs inputs, void *pooled, Staging staging) {
  const int64_t rowBytes = params.pool.width * byteWidth(params.pool.type),
                ownRows = rowBounds[rank.rank() + 1] - rowBounds[rank.rank()];
  PeerVisit visit(rank, "peer_pool", params.stagingBytes, staging);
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
  PeerVisit visit(rank, "peer_add", params.stagingBytes, staging);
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
