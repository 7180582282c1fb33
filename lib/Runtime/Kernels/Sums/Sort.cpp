// A stable sort of slots by row, in time that does not depend on the number of rows.

#include "Kernels/Common/Cpu.h"

namespace shardroute::runtime::cpu::SHARDROUTE_ISA {
namespace {

/// Rows, and the entry that each came from.
template <typename Slot>
struct Pairs {
  Pairs(void *memory, int64_t count) : rows(static_cast<Slot *>(memory)), entries(rows + count) {}

  void set(int64_t place, int64_t row, int64_t entry) const {
    rows[place] = static_cast<Slot>(row);
    entries[place] = static_cast<Slot>(entry);
  }

  Slot *rows;
  Slot *entries;
};

/// Calls `body(row, entry)` for each slot that names a row, in order.
template <typename Slot, typename Body>
void forEachLive(const SortParams &params, const Slot *slots, Body body) {
  forEachStretch(SlotDecoder<Slot>(params.rows, params.wrap), slots, params.count,
                 [&](const LiveEntries<Slot> &live, int64_t, int64_t) {
                   for (int64_t i = 0, count = live.size(); i < count; ++i)
                     body(live.row(i), live.entry(i));
                 });
}

/// Turns counts into the places where their groups start, and returns their sum.
template <typename Count>
int64_t toStarts(Count *counts, int64_t groups) {
  Count total = 0;
  for (int64_t group = 0; group < groups; ++group) {
    Count count = counts[group];
    counts[group] = total;
    total += count;
  }
  return total;
}

/// For tables that have few rows beside the requests. Returns the number of live slots.
template <typename Slot>
int64_t countingSort(const SortParams &params, const Slot *slots, Pairs<Slot> order, Slot *starts) {
  std::memset(starts, 0, params.rows * sizeof(Slot));
  forEachLive(params, slots, [=](int64_t row, int64_t) { ++starts[row]; });
  int64_t live = toStarts(starts, params.rows);
  forEachLive(params, slots,
              [=](int64_t row, int64_t entry) { order.set(starts[row]++, row, entry); });
  return live;
}

/// Least significant digit first. Returns the number of live slots.
template <typename Slot>
int64_t radixSort(const SortParams &params, const Slot *slots, Pairs<Slot> order,
                  Pairs<Slot> spare) {
  // The counters of a digit should fit the first-level cache, and not outnumber the slots.
  constexpr int widestDigit = 11;
  int digitLimit = params.count < (1 << widestDigit) ? 8 : widestDigit;
  int rowBits = 64 - __builtin_clzll(params.rows);
  int passes = (rowBits + digitLimit - 1) / digitLimit;
  int digitBits = (rowBits + passes - 1) / passes;
  const int64_t digits = int64_t{1} << digitBits;

  // Start in the buffer from which the passes end in `order`.
  Pairs<Slot> from = passes % 2 ? spare : order, to = passes % 2 ? order : spare;
  int64_t live = 0;
  forEachLive(params, slots, [&](int64_t row, int64_t entry) { from.set(live++, row, entry); });
  for (int shift = 0; passes-- > 0; shift += digitBits) {
    Slot starts[1 << widestDigit]; // NOLINT(modernize-avoid-c-arrays): see Common/Cpu.h.
    std::memset(starts, 0, digits * sizeof(Slot));
    for (int64_t i = 0; i < live; ++i)
      ++starts[(from.rows[i] >> shift) & (digits - 1)];
    toStarts(starts, digits);
    for (int64_t i = 0; i < live; ++i)
      to.set(starts[(from.rows[i] >> shift) & (digits - 1)]++, from.rows[i], from.entries[i]);
    std::swap(from, to);
  }
  return live;
}

} // namespace

void sort(const SortParams &params, const void *slots, void *order, void *scratch) {
  if (params.count == 0)
    return;
  withInteger(params.slotBytes, [&]<typename Slot>(Slot) {
    const auto *typed = static_cast<const Slot *>(slots);
    Pairs<Slot> pairs(order, params.count);
    int64_t live = params.rows <= params.count
                       ? countingSort(params, typed, pairs, static_cast<Slot *>(scratch))
                       : radixSort(params, typed, pairs, Pairs<Slot>(scratch, params.count));
    std::memset(pairs.rows + live, 0xff, (params.count - live) * sizeof(Slot));
  });
}

} // namespace shardroute::runtime::cpu::SHARDROUTE_ISA
