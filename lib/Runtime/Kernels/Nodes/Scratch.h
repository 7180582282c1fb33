// The memory of a visit: a rank's window, what it keeps cleared, and its scratch memory. The
// compiler plans with these layouts on machines that have no CUDA toolkit.
#pragma once

#include "Kernels/Sums/Scratch.h"
#include "shardroute/Runtime/Comm/PeerMemory.h"

#include <bit>

namespace shardroute::runtime::cuda {

inline constexpr int64_t notesBytes = mostMates * int64_t{sizeof(Note)};

/// The mark of the first bad position, a note for each mate that counts its requests, and a hash
/// table of entries, of which at least half stays empty.
struct ClearedLayout : PartOffsets {
  explicit ClearedLayout(int64_t entries)
      : cellBits(static_cast<int>(std::bit_width(static_cast<uint64_t>(2 * entries) | 1))),
        mark(add(wordBytes)), notes(add(notesBytes)), cells(addLast(int64_t{4} << cellBits)) {}
  int cellBits;
  int64_t mark, notes, cells;
};

/// A list of requests for each mate, and a row for each entry. A request has the row among its
/// owner's in its high half, and the entry in its low one.
struct TakeWindow : PartOffsets {
  TakeWindow(const TakeVisit &visit, int64_t mates)
      : header(add(windowHeaderBytes)), requests(add(mates * visit.room * wordBytes)),
        rows(addLast(visit.room * visit.outer * visit.rowBytes)) {}
  int64_t header, requests, rows;
};

/// The mates' notes, and where each entry's row lies.
struct TakeScratch : PartOffsets {
  explicit TakeScratch(const TakeVisit &visit)
      : incoming(add(notesBytes)),
        sources(addLast((visit.index.route.count + visit.relayed) * wordBytes)) {}
  int64_t incoming, sources;
};

/// For each place of the order, an id and room for a subtotal. An id is twice the row, plus one if
/// the term is in the accumulator's type. A row's term lies at its first place.
struct AddWindow : PartOffsets {
  explicit AddWindow(const AddVisit &visit)
      : unitBytes(visit.sum.outer * visit.sum.width * byteWidth(visit.sum.type)),
        unitsPerTerm(widens(visit.sum.type, visit.sum.widenF32) ? 2 : 1),
        header(add(windowHeaderBytes)), ids(add(visit.room * wordBytes)),
        terms(addLast(visit.room * unitsPerTerm * unitBytes)) {}
  int64_t unitBytes, unitsPerTerm, header, ids, terms;
};

/// The notes both ways, a copy of each mate's ids for this rank, and a link for each of those.
struct AddScratch : PartOffsets {
  AddScratch(const AddVisit &visit, int64_t mates)
      : outgoing(add(notesBytes)), incoming(add(notesBytes)), checked(add(notesBytes)),
        ids(add(mates * visit.room * wordBytes)), links(addLast(mates * visit.room * wordBytes)) {}
  int64_t outgoing, incoming, checked, ids, links;
};

/// The ends of all bags, and a bucket for each mate.
struct JaggedWindow : PartOffsets {
  JaggedWindow(const JaggedParams &params, int64_t mates)
      : endBytes(params.endBytes()), weightsStart(params.weightsStart(params.capacity)),
        pitch(params.bucketPitch()), header(add(windowHeaderBytes)),
        ends(add(params.bags() * endBytes)), buckets(addLast(mates * pitch)) {}
  int64_t endBytes, weightsStart, pitch, header, ends, buckets;
};

} // namespace shardroute::runtime::cuda
