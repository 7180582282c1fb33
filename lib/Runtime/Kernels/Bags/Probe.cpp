// Each entry's row beside a row for its bag, as the gradients of weights and of a maximum need.

#include "Kernels/Bags/BagWalk.h"

namespace shardroute::runtime::cpu::SHARDROUTE_ISA {
namespace {

/// Calls `body` with each entry that names one of the table's rows, its bag, and that row.
template <typename Stored, typename Body>
void forEachOwnEntry(const PoolParams params, const Stored *table, BagInputs inputs, Body body) {
  auto rowOf = [&](int64_t entry) -> const Stored * {
    const int64_t position = loadInteger(inputs.index, params.bags.indexBytes, entry);
    if (!namesRow(params.bags, position, params.firstRow, params.rows))
      return nullptr;
    return table + (params.gathered ? entry : position - params.firstRow) * params.width;
  };
  const int64_t rowBytes = params.width * sizeof(Stored), ahead = prefetchDistance(rowBytes);
  BagWalk walk(params.bags, inputs.bounds);
  for (int64_t bag = 0; bag < params.bags.count; ++bag) {
    const BagWalk::Entries entries = walk.next();
    for (int64_t entry = entries.begin; entry < entries.end; ++entry) {
      if (const Stored *later = rowOf(std::min(entry + ahead, params.bags.entries - 1)))
        prefetchRow(later, rowBytes);
      if (const Stored *row = rowOf(entry))
        body(entry, bag, row);
    }
  }
}

template <typename Math>
typename Math::Wide dot(int64_t width, const typename Math::Stored *a,
                        const typename Math::Stored *b) {
  constexpr int64_t lanes = 8;
  typename Math::Wide sums[lanes] = {}; // NOLINT(modernize-avoid-c-arrays): see Common/Cpu.h.
  typename Math::Wide sum = 0;
  int64_t column = 0;
  for (; column + lanes <= width; column += lanes)
    for (int64_t lane = 0; lane < lanes; ++lane)
      sums[lane] += Math::widen(a[column + lane]) * Math::widen(b[column + lane]);
  for (; column < width; ++column)
    sum += Math::widen(a[column]) * Math::widen(b[column]);
  for (auto lane : sums)
    sum += lane;
  return sum;
}

template <typename Math, typename Stored>
void findDots(const PoolParams &params, const Stored *table, BagInputs inputs, const Stored *probes,
              typename Math::Wide *dots) {
  for (int64_t entry = 0; entry < params.bags.entries; ++entry)
    dots[entry] = 0;
  forEachOwnEntry(params, table, inputs, [&](int64_t entry, int64_t bag, const Stored *row) {
    dots[entry] = dot<Math>(params.width, row, probes + bag * params.width);
  });
}

template <typename Math, typename Stored>
void findWinners(const PoolParams &params, const Stored *table, BagInputs inputs,
                 const Stored *probes, int64_t *winners) {
  const int64_t none = params.bags.rowEntries, width = params.width;
  for (int64_t i = 0, count = params.bags.count * width; i < count; ++i)
    winners[i] = none;
  forEachOwnEntry(params, table, inputs, [&](int64_t entry, int64_t bag, const Stored *row) {
    const int64_t place = entry % none;
    const Stored *largest = probes + bag * width;
    int64_t *__restrict first = winners + bag * width;
    for (int64_t column = 0; column < width; ++column) {
      const auto value = Math::widen(row[column]);
      const bool wins = (value == Math::widen(largest[column])) | __builtin_isnan(value);
      first[column] = (wins & (first[column] == none)) ? place : first[column];
    }
  });
}

} // namespace

void probe(const PoolParams &params, const void *table, BagInputs inputs, const void *probes,
           void *found) {
  withFloat(params, [&]<typename Math>(Math) {
    const auto *rows = static_cast<const typename Math::Stored *>(table);
    const auto *beside = static_cast<const typename Math::Stored *>(probes);
    if (params.pooling == Pooling::Max)
      findWinners<Math>(params, rows, inputs, beside, static_cast<int64_t *>(found));
    else
      findDots<Math>(params, rows, inputs, beside, static_cast<typename Math::Wide *>(found));
  });
}

} // namespace shardroute::runtime::cpu::SHARDROUTE_ISA
