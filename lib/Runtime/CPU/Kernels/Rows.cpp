// Moving rows between a table and a list: `take` and its inverse `put`.

#include "CPU/Kernels/Common.h"

#if defined(__x86_64__)
#include <immintrin.h>
#endif

namespace shardroute::runtime::cpu::SHARDROUTE_ISA {
namespace {

/// Outputs of this size would push the table out of the cache, and be gone before they are read.
constexpr int64_t streamingBytes = int64_t{16} << 20;

/// A row whose size is known here becomes a few moves instead of a call.
template <int64_t Bytes>
struct FixedRow {
  static constexpr bool prefetches = Bytes >= 32;
  static void copy(std::byte *to, const std::byte *from, int64_t /*bytes*/) {
    std::memcpy(to, from, Bytes);
  }
};

struct AnyRow {
  static constexpr bool prefetches = true;
  static void copy(std::byte *to, const std::byte *from, int64_t bytes) {
    std::memcpy(to, from, bytes);
  }
};

#if defined(__x86_64__)
/// Writes whole cache lines past the cache, which saves reading them first.
struct StreamedRow {
  static constexpr bool prefetches = true;
  static void copy(std::byte *to, const std::byte *from, int64_t bytes) {
#if defined(__AVX2__)
    for (int64_t offset = 0; offset < bytes; offset += 32)
      _mm256_stream_si256(reinterpret_cast<__m256i *>(to + offset),
                          _mm256_loadu_si256(reinterpret_cast<const __m256i *>(from + offset)));
#else
    for (int64_t offset = 0; offset < bytes; offset += 16)
      _mm_stream_si128(reinterpret_cast<__m128i *>(to + offset),
                       _mm_loadu_si128(reinterpret_cast<const __m128i *>(from + offset)));
#endif
  }
};
#endif

enum class Direction : uint8_t { Take, Put };

/// Moves the rows of one outer index.
template <Direction Way, typename Row, typename Slot>
void moveRows(const RowsParams &params, const std::byte *from, const Slot *slots, std::byte *to) {
  const int64_t bytes = params.rowBytes, ahead = prefetchDistance(bytes);
  const int64_t rowStride = params.perEntry ? params.count * bytes : bytes;
  const int64_t entryStride = params.perEntry ? bytes : 0;
  const bool zeroFiller = Way == Direction::Take && params.zeroFiller;
  auto moveStretch = [=](const LiveEntries<Slot> &live, int64_t begin, int64_t end) {
    auto inTable = [&](int64_t i) { return live.row(i) * rowStride + live.entry(i) * entryStride; };
    auto inList = [&](int64_t i) { return live.entry(i) * bytes; };
    auto source = [&](int64_t i) {
      return from + (Way == Direction::Take ? inTable(i) : inList(i));
    };
    const int64_t count = live.size();
    if (zeroFiller && count < end - begin) {
      for (int64_t i = 0, gap = begin; i <= count; ++i) {
        int64_t next = i < count ? live.entry(i) : end;
        if (gap < next)
          std::memset(to + gap * bytes, 0, (next - gap) * bytes);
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

/// Calls `body` with the best way to copy these rows to `to`.
template <typename Body>
void withRowCopier(const RowsParams &params, [[maybe_unused]] const void *to, Body body) {
#if defined(__x86_64__)
  if (params.outer * params.count * params.rowBytes >= streamingBytes &&
      (reinterpret_cast<uintptr_t>(to) | params.rowBytes) % cacheLineBytes == 0) {
    body(StreamedRow{});
    _mm_sfence();
    return;
  }
#endif
  auto fixed = [&]<int64_t... Bytes>(std::integer_sequence<int64_t, Bytes...>) {
    return ((params.rowBytes == Bytes && (body(FixedRow<Bytes>{}), true)) || ...);
  };
  if (!fixed(std::integer_sequence<int64_t, 1, 2, 4, 6, 8, 12, 16, 24, 32, 64, 128, 256>()))
    body(AnyRow{});
}

template <Direction Way>
void moveAll(const RowsParams &params, const void *from, const void *slots, void *to) {
  if (params.count == 0 || params.rowBytes == 0)
    return;
  int64_t listBytes = params.count * params.rowBytes;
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
