// Taking rows from a table that lies in several places: on peers, or partly in a receive buffer.

#include "Kernels/Rows/RowCopy.h"

#include <array>
#include <bit>

namespace shardroute::runtime::cpu::SHARDROUTE_ISA {
namespace {

constexpr int64_t stretch = 1024;

/// The rows of one outer index.
template <typename Row, typename Slot>
class PartsReader {
public:
  PartsReader(const RowsParams &params, const PartedTable &table, int64_t outer)
      : table(table), decoder(params.rows, params.wrap), outer(outer), rowBytes(params.rowBytes),
        streams(params.outer * params.count * params.rowBytes >= streamingBytes) {}

  /// Returns how many rows came from other parts than the own.
  int64_t take(const Slot *slots, int64_t count, std::byte *to) const {
    if constexpr (!Row::prefetches) {
      // Narrow rows cost less to copy than to look for, and a mesh stays within one part for long.
      Slot least = slots[0], most = slots[0];
      for (int64_t i = 0; i < count; ++i) {
        least = slots[i] < least ? slots[i] : least;
        most = slots[i] > most ? slots[i] : most;
      }
      if (int64_t part = partOf(table.bounds, table.count, least);
          least >= 0 && most < table.bounds[part + 1]) {
        // A receive buffer may end before its bound.
        const bool mayOverread = part == table.own && most + 1 < table.bounds[part + 1];
        takeWithin(part, slots, count, to, mayOverread);
        return part == table.own ? 0 : count;
      }
    }
    return takeAnywhere(slots, count, to);
  }

private:
  const std::byte *firstRow(int64_t part) const {
    return table.parts[part].data + outer * table.parts[part].outerPitch;
  }

  void takeWithin(int64_t part, const Slot *slots, int64_t count, std::byte *to,
                  bool mayOverread) const {
    const std::byte *rows = firstRow(part);
    const int64_t bytes = Row::size(rowBytes), first = table.bounds[part];
    const int64_t pitch = table.parts[part].rowPitch;
    auto source = [&](int64_t i) { return rows + (slots[i] - first) * pitch; };
    // The fewest rows that fill whole cache lines.
    constexpr int64_t group = cacheLineBytes >> __builtin_ctzll(Row::size(0));
    int64_t done = 0;
    // The hardware does not look far enough ahead, in the slots or along a mesh's points.
    auto prefetch = [&] {
      prefetchRow(slots + done + stretch, group * sizeof(Slot));
      prefetchRow(source(done) + 32 * cacheLineBytes, cacheLineBytes);
      __builtin_prefetch(source(std::min(done + 8 * group, count - 1)));
    };
    if (streams && reinterpret_cast<uintptr_t>(to) % cacheLineBytes == 0) {
      for (; done + group <= count; done += group) {
        prefetch();
        // NOLINTNEXTLINE(modernize-avoid-c-arrays): see Common/Cpu.h.
        alignas(cacheLineBytes) std::byte lines[group * Row::size(0)];
        for (int64_t i = 0; i < group; ++i)
          Row::copy(lines + i * bytes, source(done + i), bytes);
        StreamedRow::copy(to + done * bytes, lines, sizeof(lines));
      }
    }
    // One move takes a row of 12 bytes with 4 of the next, which the following row overwrites.
    constexpr size_t oneMove = std::bit_ceil<size_t>(Row::size(0));
    for (; mayOverread && done + group < count; done += group) {
      prefetch();
      for (int64_t i = done; i < done + group; ++i)
        std::memcpy(to + i * bytes, source(i), oneMove);
    }
    for (; done < count; ++done)
      Row::copy(to + done * bytes, source(done), bytes);
  }

  int64_t takeAnywhere(const Slot *slots, int64_t count, std::byte *to) const {
    const int64_t bytes = Row::size(rowBytes), ahead = prefetchDistance(bytes);
    const std::byte *sources[stretch]; // NOLINT(modernize-avoid-c-arrays): see Common/Cpu.h.
    int64_t foreign = 0;
    for (int64_t i = 0; i < count; ++i) {
      const auto row = decoder.row(slots[i]);
      sources[i] = nullptr;
      if (!decoder.exists(row))
        continue;
      const int64_t part = partOf(table.bounds, table.count, row);
      foreign += part != table.own;
      sources[i] = firstRow(part) + (row - table.bounds[part]) * table.parts[part].rowPitch;
    }
    // A loop of its own keeps more rows on their way, since fewer instructions lie between them.
    for (int64_t i = 0; i < count; ++i) {
      if (const std::byte *later = sources[std::min(i + ahead, count - 1)])
        prefetchRow(later, bytes);
      if (sources[i])
        Row::copy(to + i * bytes, sources[i], bytes);
      else
        std::memset(to + i * bytes, 0, bytes);
    }
    return foreign;
  }

  PartedTable table;
  SlotDecoder<Slot> decoder;
  int64_t outer;
  int64_t rowBytes;
  bool streams;
};

} // namespace

int64_t takeFromParts(const RowsParams &params, const PartedTable &table, const void *slots,
                      void *list) {
  if (params.rowBytes == 0)
    return 0;
  int64_t foreign = 0;
  withInteger(params.slotBytes, [&]<typename Slot>(Slot) {
    withRowCopier(params, list, [&]<typename Row>(Row) {
      for (int64_t outer = 0; outer < params.outer; ++outer) {
        const PartsReader<Row, Slot> reader(params, table, outer);
        for (int64_t begin = 0; begin < params.count; begin += stretch)
          foreign += reader.take(
              static_cast<const Slot *>(slots) + begin, std::min(stretch, params.count - begin),
              static_cast<std::byte *>(list) + (outer * params.count + begin) * params.rowBytes);
      }
    });
  });
  StreamedRow::finish();
  return foreign * params.rowBytes;
}

void merge(const MergeParams &params, const void *table, const void *fetched, const void *places,
           void *list) {
  const int64_t bytes = params.rowBytes;
  const std::array<PartedTable::Part, 2> parts = {
      {{static_cast<const std::byte *>(table), params.rows * bytes, bytes},
       {static_cast<const std::byte *>(fetched), bytes, params.outer * bytes}}};
  const std::array<int64_t, 3> bounds = {0, params.rows, params.rows + params.room};
  takeFromParts({params.outer, bounds.back(), params.count, bytes, params.slotBytes, params.wrap},
                {parts.data(), bounds.data(), 2, 0}, places, list);
}

} // namespace shardroute::runtime::cpu::SHARDROUTE_ISA
