#include "Kernels/Common/Comparison.h"
#include "Kernels/Common/Cpu.h"
#include "Kernels/Orders/Scratch.h"

namespace shardroute::runtime::cpu::SHARDROUTE_ISA {
namespace {

/// Up to here, inserting costs less than the counters of a radix sort.
constexpr int64_t mostToInsert = 64;

/// Most elements of a long line lie behind all that are kept. So a whole block is asked first, in a
/// loop that vectorizes.
template <typename Bits, typename KeyAt>
const KeyedPosition *keepFirst(int64_t extent, int64_t kept, KeyAt keyAt, KeyedPosition *first) {
  constexpr int64_t block = 32;
  using Key = std::make_unsigned_t<Bits>;
  auto liesBehind = [&](int64_t start) {
    auto least = static_cast<Key>(-1);
    for (int64_t position = start; position < start + block; ++position) {
      const auto key = static_cast<Key>(keyAt(position));
      least = key < least ? key : least;
    }
    return least >= first[kept - 1].key;
  };
  for (int64_t position = 0; position < extent; ++position) {
    if (position % block == 0 && position >= kept && position + block <= extent &&
        liesBehind(position)) {
      position += block - 1;
      continue;
    }
    const uint64_t key = keyAt(position);
    if (position >= kept && key >= first[kept - 1].key)
      continue;
    int64_t place = position < kept ? position : kept - 1;
    for (; place > 0 && key < first[place - 1].key; --place)
      first[place] = first[place - 1];
    first[place] = {key, position};
  }
  return first;
}

template <int Digits, typename KeyAt>
const KeyedPosition *radixSort(int64_t extent, KeyAt keyAt, KeyedPosition *from) {
  constexpr int radix = 256;
  auto digitOf = [](uint64_t key, int digit) { return key >> (8 * digit) & (radix - 1); };
  int64_t counts[Digits][radix] = {}; // NOLINT(modernize-avoid-c-arrays): see Common/Cpu.h.
  for (int64_t position = 0; position < extent; ++position) {
    from[position] = {keyAt(position), position};
    for (int digit = 0; digit < Digits; ++digit)
      ++counts[digit][digitOf(from[position].key, digit)];
  }
  KeyedPosition *to = from + extent;
  for (int digit = 0; digit < Digits; ++digit) {
    int64_t *next = counts[digit];
    if (next[digitOf(from->key, digit)] == extent)
      continue;
    for (int64_t value = 0, start = 0; value < radix; ++value) {
      start += next[value];
      next[value] = start - next[value];
    }
    for (int64_t place = 0; place < extent; ++place)
      to[next[digitOf(from[place].key, digit)]++] = from[place];
    KeyedPosition *sorted = to;
    to = from;
    from = sorted;
  }
  return from;
}

} // namespace

void argsort(const ArgsortParams &params, const void *input, void *positions, void *scratch) {
  const int64_t extent = params.extent, inner = params.inner, kept = params.kept;
  auto *room = static_cast<KeyedPosition *>(scratch);
  withBits(params.elementBytes, [&]<typename Bits>(Bits) {
    for (int64_t outer = 0; outer < params.outer && kept > 0; ++outer) {
      for (int64_t column = 0; column < inner; ++column) {
        const Bits *line = static_cast<const Bits *>(input) + outer * extent * inner + column;
        auto keysBy = [&](auto stride) {
          return [=, infinity = params.infinity,
                  descending = params.descending != 0](int64_t position) {
            return sortKey(line[position * stride], infinity, descending);
          };
        };
        const KeyedPosition *sorted =
            kept > mostToInsert ? radixSort<sizeof(Bits)>(extent, keysBy(inner), room)
            : inner == 1
                ? keepFirst<Bits>(extent, kept, keysBy(std::integral_constant<int64_t, 1>()), room)
                : keepFirst<Bits>(extent, kept, keysBy(inner), room);
        for (int64_t place = 0; place < kept; ++place)
          static_cast<int64_t *>(positions)[(outer * kept + place) * inner + column] =
              sorted[place].position;
      }
    }
  });
}

} // namespace shardroute::runtime::cpu::SHARDROUTE_ISA
