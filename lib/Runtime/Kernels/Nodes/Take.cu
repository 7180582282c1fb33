// A gather within a node. Askers list rows, owners write them into the askers' windows, and askers
// collect them. A window has a row for each entry, so nothing overflows, whoever is asked.
//
// A hash table finds equal rows in one launch, where a sort takes several. Which of the equal
// entries asks depends on timing, but no result does.
#include "Kernels/Nodes/Visit.cuh"

namespace shardroute::runtime::cuda {
namespace {

// A source that is not negative is an own row or, after those, a returned one.
constexpr int64_t noSource = -1;
/// For the row that a mate writes for an entry. It is its own inverse.
__device__ int64_t servedFor(int64_t entry) { return -2 - entry; }

__device__ int64_t rowOf(const TakeVisit &visit, const Node &node, const void *index,
                         const void *relayed, int64_t entry, unsigned long long *mark) {
  const RouteParams &route = visit.index.route;
  if (entry < route.count)
    return rowOfEntry(visit.index, index, entry, mark);
  return rowOfSlot(loadInteger(relayed, route.slotBytes, entry - route.count), node.rows(), true);
}

__global__ void claim(TakeVisit visit, const __grid_constant__ Node node, TakeWindow window,
                      int cellBits, const void *index, const void *relayed,
                      unsigned long long *mark, Note *notes, unsigned *cells, int64_t *sources) {
  const int64_t entry = threadNumber();
  if (entry >= visit.index.route.count + visit.relayed)
    return;
  const int64_t row = rowOf(visit, node, index, relayed, entry, mark);
  if (row < 0 || row >= node.rows()) {
    sources[entry] = row < 0 ? noSource : row - node.rows() + node.ownRows();
    return;
  }
  const int owner = node.ownerOf(row);
  if (owner == node.mates.self || isBroken(node.mates)) {
    sources[entry] = owner == node.mates.self ? row - node.firstOwnRow() : noSource;
    return;
  }
  constexpr uint64_t goldenRatio = 0x9e3779b97f4a7c15;
  const uint64_t lastCell = (uint64_t{1} << cellBits) - 1;
  for (uint64_t cell = row * goldenRatio >> (64 - cellBits);; cell = (cell + 1) & lastCell) {
    // The entries of a hot row must not queue up for an atomic.
    unsigned holder = __ldcg(cells + cell);
    if (holder == 0)
      holder = atomicCAS(cells + cell, 0, static_cast<unsigned>(entry + 1));
    if (holder == 0)
      break;
    if (rowOf(visit, node, index, relayed, holder - 1, nullptr) == row) {
      sources[entry] = servedFor(holder - 1);
      return;
    }
  }
  sources[entry] = servedFor(entry);
  const auto place = atomicAdd(reinterpret_cast<unsigned long long *>(&notes[owner].end), 1);
  storeShared(inWindow<uint64_t>(node.mates, node.mates.self, window.requests) +
                  owner * visit.room + place,
              static_cast<uint64_t>(row - node.bounds[owner]) << 32 | entry);
}

/// What the visit leaves to be done once the first barrier has read the notes.
struct Chores {
  int64_t cells;
  int64_t bytesPerRequest;
};

/// `units` is [request, outer, column].
template <typename Unit>
__global__ void serve(TakeVisit visit, const __grid_constant__ Node node, TakeWindow window,
                      Shares shares, Space units, Chores chores, const void *index,
                      const Unit *__restrict__ table, const Note *incoming,
                      unsigned long long *mark, Note *outgoing, unsigned *cells, int64_t *tally,
                      int64_t *total, Fault *status) {
  if (threadNumber() == 0)
    reportMark(visit.index, index, mark, status);
  if (threadNumber() < node.mates.count) {
    countBytes(tally, total, threadNumber(), outgoing[threadNumber()].end * chores.bytesPerRequest);
    outgoing[threadNumber()] = {};
  }
  for (int64_t cell = threadNumber(); cell < chores.cells; cell += shares.threads)
    cells[cell] = 0;

  const int64_t mate = shares.mate(), unitsPerRow = visit.outer * units.columns;
  if (isBroken(node.mates) || !fits(incoming[mate], visit.room))
    return;
  const uint64_t *requests =
      inWindow<uint64_t>(node.mates, mate, window.requests) + node.mates.self * visit.room;
  Unit *rows = inWindow<Unit>(node.mates, mate, window.rows);
  const int64_t end = incoming[mate].end * unitsPerRow;
  for (int64_t number = shares.first(); number < end; number += shares.stride) {
    const Space::Point at = units.at(number);
    const uint64_t request = loadShared(requests + at.outer);
    const auto row = static_cast<int64_t>(request >> 32),
               entry = static_cast<int64_t>(request & UINT32_MAX);
    if (row < node.ownRows() && entry < visit.room)
      storeShared(rows + entry * unitsPerRow + at.line * units.columns + at.column,
                  table[(at.line * node.ownRows() + row) * units.columns + at.column]);
  }
}

struct Collection {
  int64_t outer, ownRows;
  bool isByEntry;
  /// In this rank's window.
  const std::byte *served;
};

template <typename Unit>
__global__ void collect(Collection from, Space units, const Unit *__restrict__ table,
                        const Unit *__restrict__ returned, const int64_t *__restrict__ sources,
                        Unit *__restrict__ list) {
  if (threadNumber() >= units.size)
    return;
  const Space::Point at = units.at(threadNumber());
  const int64_t outer = from.isByEntry ? at.line : at.outer;
  const int64_t source = sources[from.isByEntry ? at.outer : at.line];
  auto inList = [&](int64_t entry) {
    return (entry * from.outer + outer) * units.columns + at.column;
  };
  Unit value{};
  if (source < noSource)
    value = loadShared(reinterpret_cast<const Unit *>(from.served) + inList(servedFor(source)));
  else if (source >= from.ownRows)
    value = returned[inList(source - from.ownRows)];
  else if (source != noSource)
    value = table[(outer * from.ownRows + source) * units.columns + at.column];
  list[threadNumber()] = value;
}

int64_t entriesOf(const TakeVisit &visit) { return visit.index.route.count + visit.relayed; }

} // namespace

cudaError_t claimRows(cudaStream_t stream, const TakeVisit &params, const Mates &mates,
                      std::span<const int64_t> bounds, const void *index, const void *relayed,
                      std::byte *cleared, std::byte *scratch) {
  const ClearedLayout parts(entriesOf(params));
  return launch(stream, entriesOf(params), claim, params, Node(mates, bounds),
                TakeWindow(params, mates.count), parts.cellBits, index, relayed,
                partAt<unsigned long long>(cleared, parts.mark), partAt<Note>(cleared, parts.notes),
                partAt<unsigned>(cleared, parts.cells),
                partAt<int64_t>(scratch, TakeScratch(params).sources));
}

cudaError_t serveRows(cudaStream_t stream, const TakeVisit &params, const Mates &mates,
                      std::span<const int64_t> bounds, const void *index, const void *table,
                      std::byte *cleared, std::byte *scratch, Tally tally, Fault *status) {
  const ClearedLayout parts(entriesOf(params));
  const int64_t bytes = commonAlignment(table, params.rowBytes);
  const Space units(params.room, params.outer, params.rowBytes / bytes);
  const Shares shares(std::max(units.size, params.room), mates.count);
  const Chores chores{int64_t{1} << parts.cellBits, wordBytes + params.outer * params.rowBytes};
  return withUnit(bytes, [&](auto unit) {
    return launch(stream, shares.threads, serve<decltype(unit)>, params, Node(mates, bounds),
                  TakeWindow(params, mates.count), shares, units, chores, index, table,
                  partAt<Note>(scratch, TakeScratch(params).incoming),
                  partAt<unsigned long long>(cleared, parts.mark),
                  partAt<Note>(cleared, parts.notes), partAt<unsigned>(cleared, parts.cells),
                  tally.byMate, tally.total, status);
  });
}

cudaError_t collectRows(cudaStream_t stream, const TakeVisit &params, const Mates &mates,
                        std::span<const int64_t> bounds, bool forRelay, const void *table,
                        const void *returned, const std::byte *scratch, void *list) {
  const int64_t bytes = commonAlignment(table, returned, list, params.rowBytes);
  const int64_t count = params.index.route.count, columns = params.rowBytes / bytes;
  const Space units =
      forRelay ? Space(params.relayed, params.outer, columns) : Space(params.outer, count, columns);
  const Collection from{params.outer, Node(mates, bounds).ownRows(), forRelay,
                        mates.windows[mates.self] + TakeWindow(params, mates.count).rows};
  const auto *sources = partAt<const int64_t>(scratch, TakeScratch(params).sources);
  return withUnit(bytes, [&](auto unit) {
    return launch(stream, units.size, collect<decltype(unit)>, from, units, table, returned,
                  sources + (forRelay ? count : 0), list);
  });
}

} // namespace shardroute::runtime::cuda
