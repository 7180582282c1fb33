// An add within a node. It is pulled, since pushing would need room on each owner for the addends
// of all. An asker leaves one term for each row in its window. An owner copies its part of each
// mate's sorted ids once, chains those of one row, and adds along each chain, without atomics.
#include "Kernels/Common/StableSort.h"
#include "Kernels/Nodes/Visit.cuh"
#include "Kernels/Sums/Destination.cuh"
#include "Kernels/Sums/SegmentedSum.cuh"

namespace shardroute::runtime::cuda {
namespace {

__global__ void pairPositions(CheckedIndex checked, const void *__restrict__ index,
                              unsigned long long *mark, void *__restrict__ rows,
                              void *__restrict__ entries) {
  const int64_t entry = threadNumber(), bytes = checked.route.slotBytes;
  if (entry >= checked.route.count)
    return;
  storeInteger(rows, bytes, entry, rowOfEntry(checked, index, entry, mark));
  storeInteger(entries, bytes, entry, entry);
}

// NOLINTBEGIN(modernize-avoid-c-arrays): std::array is host code.

/// A term in a window has the room of `Wide`, and uses its front if it is narrow.
template <typename Math>
struct Term {
  using Stored = typename Math::Stored;
  static constexpr int pieces = std::is_same_v<typename Math::Wide, Stored> ? 1 : 2;

  __device__ void store(typename Math::Wide sum) const {
    if (!isWide)
      return storeShared(units + packet, Math::narrow(sum));
    Stored parts[pieces];
    Math::storeWide(parts, 0, sum);
    for (int piece = 0; piece < pieces; ++piece)
      storeShared(units + pieces * packet + piece, parts[piece]);
  }

  __device__ typename Math::Wide load() const {
    if (!isWide)
      return Math::widen(loadShared(units + packet));
    Stored parts[pieces];
    for (int piece = 0; piece < pieces; ++piece)
      parts[piece] = loadShared(units + pieces * packet + piece);
    return Math::loadWide(parts, 0);
  }

  Stored *units;
  int64_t packet;
  bool isWide;
};

// NOLINTEND(modernize-avoid-c-arrays)

template <typename Math>
__device__ Term<Math> termAt(const Node &node, const AddWindow &window, int64_t mate, int64_t place,
                             int64_t packet, bool isWide) {
  const int64_t offset = window.terms + place * window.unitsPerTerm * window.unitBytes;
  return {inWindow<typename Math::Stored>(node.mates, mate, offset), packet, isWide};
}

/// Has a thread for each packet of each entry, and after those one for each mate.
template <typename Math>
__global__ void
offer(AddVisit visit, const __grid_constant__ Node node, AddWindow window, int64_t nodes,
      Space work, const void *index, const typename Math::Stored *__restrict__ list,
      const typename Math::Stored *__restrict__ units, const void *__restrict__ terms,
      const void *__restrict__ order, typename Math::Wide *subtotals, Note *outgoing,
      unsigned long long *mark, Fault *status) {
  const AccumulateParams &sum = visit.sum;
  const SortedRows rows{order, sum.slotBytes, sum.count};
  if (const int64_t mate = threadNumber() - work.size; mate >= 0) {
    if (mate == 0)
      reportMark(visit.index, index, mark, status);
    if (mate < node.mates.count)
      outgoing[mate] =
          work.size ? Note{rows.find(node.bounds[mate]), rows.find(node.bounds[mate + 1])} : Note{};
    return;
  }
  const Space::Point at = work.at(threadNumber());
  const int64_t place = at.line, row = rows.at(place), packet = at.outer * work.columns + at.column;
  if (row < 0 || isBroken(node.mates))
    return;
  const int64_t unit =
      loadInteger(order, sum.slotBytes, sum.count + place) - (sum.count - sum.units);
  const bool isWide =
      Term<Math>::pieces > 1 &&
      (rows.at(place + 1) == row || (unit >= 0 && loadInteger(terms, sum.slotBytes, unit) < 0));
  if (packet == 0)
    storeShared(inWindow<int64_t>(node.mates, node.mates.self, window.ids) + place,
                2 * row + isWide);
  if (rows.isHead(place))
    termAt<Math>(node, window, node.mates.self, place, packet, isWide)
        .store(Column<Math>(sum, nodes, at, list, units, terms, order, subtotals)
                   .addSegment(Math::identity(selectionOf(sum)), place, row));
}

/// `checked` gets the notes that can be trusted, and `ids` is [mate, room].
__global__ void copyIds(const __grid_constant__ Node node, AddWindow window, int64_t room,
                        Shares shares, const Note *incoming, Note *checked, int64_t *ids,
                        int64_t *tally, int64_t *total) {
  const int64_t mate = shares.mate();
  const Note note = !isBroken(node.mates) && fits(incoming[mate], room) ? incoming[mate] : Note{};
  if (shares.first() == 0) {
    checked[mate] = note;
    countBytes(tally, total, mate,
               mate == node.mates.self ? 0 : (note.end - note.begin) * wordBytes);
  }
  const int64_t *theirs = inWindow<int64_t>(node.mates, mate, window.ids) + note.begin;
  for (int64_t k = shares.first(); k < note.end - note.begin; k += shares.stride)
    ids[mate * room + k] = loadShared(theirs + k);
}

/// The first of a mate's copied ids that names `row`, or -1.
__device__ int64_t findRow(const int64_t *ids, Note note, int64_t row) {
  const int64_t count = note.end - note.begin;
  int64_t low = 0;
  for (int64_t high = count; low < high;) {
    const int64_t middle = low + (high - low) / 2;
    if (ids[middle] / 2 < row)
      low = middle + 1;
    else
      high = middle;
  }
  return low < count && ids[low] / 2 == row ? low : -1;
}

/// Where the next term of a row lies, and whether a chain starts here.
struct Link {
  int32_t place;
  /// Negative at the end.
  int16_t mate;
  bool isFirst;
};
static_assert(sizeof(Link) == wordBytes);

__global__ void linkIds(int mates, int self, int64_t room, int64_t unitBytes, Shares shares,
                        const Note *notes, const int64_t *ids, Link *links, int64_t *tally,
                        int64_t *total) {
  const int64_t mate = shares.mate(), *own = ids + mate * room;
  int64_t units = 0;
  for (int64_t k = shares.first(); k < notes[mate].end - notes[mate].begin; k += shares.stride) {
    const int64_t row = own[k] / 2;
    const bool isHead = k == 0 || own[k - 1] / 2 != row;
    Link link{0, -1, isHead};
    for (int64_t other = mate - 1; link.isFirst && other >= 0; --other)
      link.isFirst = findRow(ids + other * room, notes[other], row) < 0;
    for (int64_t other = mate + 1; isHead && link.mate < 0 && other < mates; ++other)
      if (const int64_t found = findRow(ids + other * room, notes[other], row); found >= 0)
        link = {static_cast<int32_t>(found), static_cast<int16_t>(other), link.isFirst};
    links[mate * room + k] = link;
    units += isHead ? 1 + own[k] % 2 : 0;
  }
  if (mate == self || units == 0)
    return;
  if (tally)
    addBytes(tally + mate, units * unitBytes);
  addBytes(total, units * unitBytes);
}

/// `work` is [id, outer, packet].
template <typename Math>
__global__ void addChains(AddVisit visit, const __grid_constant__ Node node, AddWindow window,
                          Shares shares, Space work, const Note *notes, const int64_t *ids,
                          const Link *links, Destination to) {
  const AccumulateParams &sum = visit.sum;
  const int64_t mate = shares.mate(), room = visit.room;
  const int64_t end = (notes[mate].end - notes[mate].begin) * sum.outer * work.columns;
  for (int64_t number = shares.first(); number < end; number += shares.stride) {
    const Space::Point at = work.at(number);
    const int64_t row = ids[mate * room + at.outer] / 2 - node.firstOwnRow();
    if (!links[mate * room + at.outer].isFirst || row < 0 || row >= sum.rows)
      continue;
    const int64_t packet = (at.line * sum.rows + row) * work.columns + at.column;
    typename Math::Wide total = to.start<Math>(sum, packet);
    for (int64_t from = mate, k = at.outer; from >= 0;) {
      total = Math::combine(selectionOf(sum), total,
                            termAt<Math>(node, window, from, notes[from].begin + k,
                                         at.line * work.columns + at.column,
                                         ids[from * room + k] % 2 != 0)
                                .load());
      const Link next = links[from * room + k];
      from = next.mate;
      k = next.place;
    }
    to.finish<Math>(packet, total);
  }
}

} // namespace

cudaError_t sortPositions(cudaStream_t stream, const CheckedIndex &params, const void *index,
                          void *order, std::byte *cleared, void *scratch) {
  const RouteParams &route = params.route;
  if (route.count == 0)
    return cudaSuccess;
  const SortScratch layout({route.count, route.extent, route.slotBytes});
  auto *memory = static_cast<std::byte *>(scratch);
  std::byte *rows = memory + layout.rows, *entries = memory + layout.entries;
  SHARDROUTE_TRY_CUDA(launch(stream, route.count, pairPositions, params, index,
                             partAt<unsigned long long>(cleared, ClearedLayout(0).mark), rows,
                             entries));
  auto workBytes = static_cast<size_t>(layout.workBytes);
  return stableSort(stream,
                    {route.count, route.slotBytes, keyBitsOf(route.extent), rows, entries, order,
                     static_cast<std::byte *>(order) + route.count * route.slotBytes},
                    memory + layout.work, workBytes);
}

cudaError_t offerTerms(cudaStream_t stream, const AddVisit &params, const Mates &mates,
                       std::span<const int64_t> bounds, const void *index,
                       const OrderedAddends &addends, std::byte *cleared, std::byte *scratch,
                       Fault *status) {
  const AccumulateParams &sum = params.sum;
  const int64_t alignment =
      commonAlignment(addends.list, addends.received.units, sum.width * byteWidth(sum.type));
  SHARDROUTE_TRY_CUDA(sumRuns(stream, sum, alignment, addends.list, addends.received, addends.order,
                              addends.scratch));
  return withArithmetic(sum.type, sum.widenF32, alignment, [&](auto math) {
    using Math = decltype(math);
    const Space work(sum.outer, sum.count, sum.width / Math::lanes);
    return launch(stream, work.size + mates.count, offer<Math>, params, Node(mates, bounds),
                  AddWindow(params), subtotalNodes(sum.count), work, index, addends.list,
                  addends.received.units, addends.received.terms, addends.order, addends.scratch,
                  partAt<Note>(scratch, AddScratch(params, mates.count).outgoing),
                  partAt<unsigned long long>(cleared, ClearedLayout(0).mark), status);
  });
}

cudaError_t addTerms(cudaStream_t stream, const AddVisit &params, const Mates &mates,
                     std::span<const int64_t> bounds, SumTarget target, std::byte *scratch,
                     Tally tally) {
  const Destination to(target);
  const AccumulateParams &sum = params.sum;
  const int64_t bytes = byteWidth(sum.type);
  if (sum.fresh)
    SHARDROUTE_TRY_CUDA(
        fill(stream, {sum.outer * sum.rows * sum.width, bytes, sum.freshBits}, to.table));
  const Node node(mates, bounds);
  const AddWindow window(params);
  const AddScratch parts(params, mates.count);
  auto *notes = partAt<Note>(scratch, parts.checked);
  auto *ids = partAt<int64_t>(scratch, parts.ids);
  auto *links = partAt<Link>(scratch, parts.links);
  const Shares ofIds(params.room, mates.count);
  SHARDROUTE_TRY_CUDA(launch(stream, ofIds.threads, copyIds, node, window, params.room, ofIds,
                             partAt<Note>(scratch, parts.incoming), notes, ids, tally.byMate,
                             tally.total));
  SHARDROUTE_TRY_CUDA(launch(stream, ofIds.threads, linkIds, mates.count, mates.self, params.room,
                             window.unitBytes, ofIds, notes, ids, links, tally.byMate,
                             tally.total));
  return withArithmetic(sum.type, sum.widenF32, commonAlignment(to.alignment(), sum.width * bytes),
                        [&](auto math) {
                          using Math = decltype(math);
                          const Space work(params.room, sum.outer, sum.width / Math::lanes);
                          const Shares shares(work.size, mates.count);
                          return launch(stream, shares.threads, addChains<Math>, params, node,
                                        window, shares, work, notes, ids, links, to);
                        });
}

} // namespace shardroute::runtime::cuda
