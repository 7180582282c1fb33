// Moving rows between a table and a list: `take` and its inverse `put`.

#include "Kernels/Rows/RowCopy.h"

namespace shardroute::runtime::cpu::SHARDROUTE_ISA {
namespace {

enum class Direction : uint8_t { Take, Put };

/// Moves the rows of one outer index.
template <Direction Way, typename Row, typename Slot>
void moveRows(const RowsParams &params, const std::byte *from, const Slot *slots, std::byte *to) {
  const int64_t bytes = params.rowBytes, ahead = prefetchDistance(bytes);
  const int64_t rowStride = params.perEntry ? params.count * bytes : bytes;
  const int64_t entryStride = params.perEntry ? bytes : 0;
  const int64_t listStride = params.listByEntry ? params.outer * bytes : bytes;
  const bool zeroFiller = Way == Direction::Take && params.zeroFiller;
  auto moveStretch = [=](const LiveEntries<Slot> &live, int64_t begin, int64_t end) {
    auto inTable = [&](int64_t i) { return live.row(i) * rowStride + live.entry(i) * entryStride; };
    auto inList = [&](int64_t i) { return live.entry(i) * listStride; };
    auto source = [&](int64_t i) {
      return from + (Way == Direction::Take ? inTable(i) : inList(i));
    };
    const int64_t count = live.size();
    if (zeroFiller && count < end - begin) {
      for (int64_t i = 0, gap = begin; i <= count; ++i) {
        int64_t next = i < count ? live.entry(i) : end;
        if (gap < next && listStride == bytes)
          std::memset(to + gap * bytes, 0, (next - gap) * bytes);
        else
          for (; gap < next; ++gap)
            std::memset(to + gap * listStride, 0, bytes);
        gap = next + 1;
      }
    }
    for (int64_t i = 0; i < count; ++i) {
      if (Row::prefetches && i + ahead < count)
        prefetchRow(source(i + ahead), bytes);
      Row::copy(to + (Way == Direction::Take ? inList(i) : inTable(i)), source(i), bytes);
    }
  };
  SlotDecoder<Slot> decoder(params.rows, params.wrap, params.absentFront, params.absentBack);
  forEachStretch(decoder, slots, params.count, moveStretch);
}

template <Direction Way>
void moveAll(const RowsParams &params, const void *from, const void *slots, void *to) {
  if (params.count == 0 || params.rowBytes == 0)
    return;
  int64_t listBytes = (params.listByEntry ? 1 : params.count) * params.rowBytes;
  int64_t present = params.rows - params.absentFront - params.absentBack;
  int64_t tableBytes = present * (params.perEntry ? listBytes : params.rowBytes);
  int64_t fromBytes = Way == Direction::Take ? tableBytes : listBytes;
  int64_t toBytes = Way == Direction::Take ? listBytes : tableBytes;
  withInteger(params.slotBytes, [&]<typename Slot>(Slot) {
    withRowCopier(params, to, [&]<typename Row>(Row) {
      for (int64_t outer = 0; outer < params.outer; ++outer)
        moveRows<Way, Row>(params, static_cast<const std::byte *>(from) + outer * fromBytes,
                           static_cast<const Slot *>(slots),
                           static_cast<std::byte *>(to) + outer * toBytes);
    });
  });
}

} // namespace

void take(const RowsParams &params, const void *table, const void *slots, void *list) {
  moveAll<Direction::Take>(params, table, slots, list);
}

void put(const RowsParams &params, const void *list, const void *slots, void *table) {
  moveAll<Direction::Put>(params, list, slots, table);
}

} // namespace shardroute::runtime::cpu::SHARDROUTE_ISA
