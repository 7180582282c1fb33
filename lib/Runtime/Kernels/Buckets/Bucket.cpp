// Finding the distinct remote rows of an index, and putting them into packed buckets.

#include "Kernels/Buckets/Scratch.h"
#include "Kernels/Common/Cpu.h"

namespace shardroute::runtime::cpu::SHARDROUTE_ISA {
namespace {

template <typename Index, typename Slot>
class Bucketer {
public:
  Bucketer(const BucketParams &params, const int64_t *rowBounds, const int64_t *roomBounds,
           const void *index, BucketOutputs outputs, std::byte *scratch)
      : params(params), rowBounds(rowBounds), roomBounds(roomBounds),
        index(static_cast<const Index *>(index)), outputs(outputs),
        places(static_cast<Slot *>(outputs.places)),
        ownRows(rowBounds[params.self + 1] - rowBounds[params.self]),
        things(ownRows + roomBounds[params.owners]) {
    const BucketScratch layout = bucketScratch(params);
    cursors = reinterpret_cast<int64_t *>(scratch);
    distinctRows = reinterpret_cast<int64_t *>(scratch + layout.distinctRows);
    distinctPlaces = reinterpret_cast<Slot *>(scratch + layout.distinctPlaces);
    remoteEntries = reinterpret_cast<Slot *>(scratch + layout.remoteEntries);
    hashTable = reinterpret_cast<Slot *>(scratch + layout.hashTable);
  }

  void run() {
    placeOwnRows();
    numberDistinctRows();
    sizeBuckets();
    fillBuckets();
    placeRemoteRows();
  }

private:
  static constexpr Slot filler = std::numeric_limits<Slot>::min();
  static constexpr int64_t stretch = 1024;

  /// Also lists the entries that name remote rows.
  void placeOwnRows() {
    const RouteParams route = params.route;
    const auto first = static_cast<uint64_t>(rowBounds[params.self]);
    const auto own = static_cast<uint64_t>(ownRows), extent = static_cast<uint64_t>(route.extent);
    const auto wrapBy = static_cast<uint64_t>(things);
    *outputs.faults = {};
    for (int64_t begin = 0; begin < route.count; begin += stretch) {
      const int64_t count = std::min(stretch, route.count - begin);
      const Index *__restrict positions = index + begin;
      Slot *__restrict slots = places + begin;
      int64_t invalid = 0, negative = 0, remote = 0;
      for (int64_t i = 0; i < count; ++i) {
        const int64_t position = positions[i];
        const uint64_t row = position + (position < 0 ? extent : 0);
        const bool asked = !route.hasIgnore | (position != route.ignore), valid = row < extent;
        const bool isOwn = row - first < own;
        invalid |= asked & !valid;
        negative |= asked & (position < 0);
        remote += asked & valid & !isOwn;
        const auto slot = static_cast<Slot>(row - first - (position < 0 ? wrapBy : 0));
        slots[i] = (asked & valid) ? (isOwn ? slot : unplaced) : filler;
      }
      if (invalid || (negative && !outputs.faults->plain.found))
        recordFaults(route, positions, count, *outputs.faults);
      int64_t next = remoteCount;
      remoteCount += remote;
      for (int64_t i = 0; next < remoteCount; ++i) {
        remoteEntries[next] = static_cast<Slot>(begin + i);
        next += slots[i] == unplaced;
      }
    }
  }

  /// Leaves the number of each remote entry's row in its place.
  void numberDistinctRows() {
    const int64_t extent = params.route.extent;
    const int bits = hashBits(std::min(remoteCount, extent));
    const uint64_t mask = (uint64_t{1} << bits) - 1;
    std::memset(hashTable, 0xff, sizeof(Slot) << bits);
    int64_t found = 0;
    for (int64_t i = 0; i < remoteCount; ++i) {
      const int64_t position = index[remoteEntries[i]];
      const int64_t row = position + (position < 0 ? extent : 0);
      constexpr uint64_t goldenRatio = 0x9e3779b97f4a7c15;
      uint64_t cell = (static_cast<uint64_t>(row) * goldenRatio) >> (64 - bits);
      while (hashTable[cell] >= 0 && distinctRows[hashTable[cell]] >> 1 != row)
        cell = (cell + 1) & mask;
      const bool repeated = hashTable[cell] >= 0;
      const Slot number = repeated ? hashTable[cell] : static_cast<Slot>(found);
      found += !repeated;
      distinctRows[number] = row * 2 + repeated;
      places[remoteEntries[i]] = hashTable[cell] = number;
    }
    distinctCount = found;
  }

  /// Leaves each distinct row's owner in its place.
  void sizeBuckets() {
    std::memset(cursors, 0, params.owners * sizeof(int64_t));
    for (int64_t number = 0; number < distinctCount; ++number) {
      const int64_t owner = partOf(rowBounds, params.owners, distinctRows[number] >> 1);
      distinctPlaces[number] = static_cast<Slot>(owner);
      ++cursors[owner];
    }
    int64_t *bounds = outputs.packedBounds;
    *outputs.needed = bounds[0] = 0;
    for (int64_t owner = 0; owner < params.owners; ++owner) {
      const int64_t room = roomBounds[owner + 1] - roomBounds[owner];
      *outputs.needed = std::max(*outputs.needed, cursors[owner]);
      bounds[owner + 1] = bounds[owner] + std::min(cursors[owner], room);
      cursors[owner] = bounds[owner];
    }
  }

  void fillBuckets() {
    auto *requests = static_cast<Slot *>(outputs.requests);
    for (int64_t number = 0; number < distinctCount; ++number) {
      const int64_t owner = distinctPlaces[number], row = distinctRows[number] >> 1;
      const int64_t repeated = distinctRows[number] & 1, request = cursors[owner]++;
      distinctPlaces[number] = filler;
      if (request >= outputs.packedBounds[owner + 1])
        continue;
      requests[request] = static_cast<Slot>(row - rowBounds[owner + repeated]);
      distinctPlaces[number] = static_cast<Slot>(ownRows + request);
    }
  }

  void placeRemoteRows() {
    for (int64_t i = 0; i < remoteCount; ++i) {
      const Slot entry = remoteEntries[i], place = distinctPlaces[places[entry]];
      places[entry] = place != filler && index[entry] < 0 ? place - things : place;
    }
  }

  /// Marks a remote entry at first. No own row has this slot.
  static constexpr Slot unplaced = std::numeric_limits<Slot>::max();

  const BucketParams &params;
  const int64_t *rowBounds, *roomBounds;
  const Index *index;
  BucketOutputs outputs;
  Slot *places;
  int64_t ownRows, things;
  int64_t *cursors;
  /// Twice the row, plus one if it is repeated.
  int64_t *distinctRows;
  Slot *distinctPlaces, *remoteEntries, *hashTable;
  int64_t remoteCount = 0, distinctCount = 0;
};

} // namespace

void bucket(const BucketParams &params, std::span<const int64_t> rowBounds,
            std::span<const int64_t> roomBounds, const void *index, BucketOutputs outputs,
            void *scratch) {
  withInteger(params.route.indexBytes, [&]<typename Index>(Index) {
    withInteger(params.route.slotBytes, [&]<typename Slot>(Slot) {
      Bucketer<Index, Slot>(params, rowBounds.data(), roomBounds.data(), index, outputs,
                            static_cast<std::byte *>(scratch))
          .run();
    });
  });
}

} // namespace shardroute::runtime::cpu::SHARDROUTE_ISA
