// What kernels take besides their parameters and plain buffers.
#pragma once

#include "shardroute/Core/RouteFaults.h"
#include "shardroute/Runtime/Kernels/RowStep.h"

#include <cstddef>
#include <cstdint>

namespace shardroute::runtime {

struct Mates;

/// What a fault's `position` and `extent` are.
enum class FaultKind : int64_t {
  /// Also a bucket of rows that overflowed.
  Position,
  /// A bag's length, and the most that it may be.
  Length,
  /// The sum of all lengths, likewise.
  TotalLength,
  /// The ids that a jagged exchange had for one owner, and its capacity.
  IdOverflow,
  /// A bag's offset, and the most that it may be.
  Offset,
  /// An offset, and the one before it.
  DecreasingOffset,
};

/// The device's status word: the first fault since it was last cleared.
struct Fault {
  /// Counts checks, and stops at the one that failed, so that ranks can tell whose was earliest.
  int64_t checksPassed;
  /// Zero until a check fails, and then the host's handle for that place in the program. Negative
  /// for a failure that the host put here.
  int64_t site;
  /// For a bucket that overflowed, these are the capacity that it needed and the one that it had.
  int64_t position;
  int64_t extent;
  /// For such a bucket, the positions that its rank asked for. Otherwise zero.
  int64_t positions;
  FaultKind kind;
};

/// Where `bucket` writes.
struct BucketOutputs {
  void *places;
  void *requests;
  /// One more than there are owners. Only a device that packs writes them.
  int64_t *packedBounds;
  /// The requests for the fullest bucket, dropped ones included.
  int64_t *needed;
  RouteFaults *faults;
};

/// Where `expand` writes. One of the first two is null.
struct ExpandOutputs {
  void *units;
  void *terms;
  /// As for `bucket`.
  int64_t *packedBounds;
};

/// The units that an owner has received, and their `terms`.
struct ReceivedUnits {
  const void *units = nullptr;
  const void *terms = nullptr;
  int64_t count = 0;
};

/// All that `accumulate` reads, and its scratch memory.
struct OrderedAddends {
  const void *list;
  ReceivedUnits received;
  const void *order;
  void *scratch;
};

/// `bounds` are the lengths or the offsets. What the parameters do not call for is not read.
struct BagInputs {
  const void *index;
  const void *bounds;
  const void *weights;
};

/// Bags in the order [feature, sample], and their ids packed in that order.
struct JaggedInputs {
  const void *lengths;
  const void *ids;
  const void *weights;
};

/// What travels. Outgoing, the ends are [feature, sample]; incoming, [rank, own feature, sample].
struct JaggedBuckets {
  void *ends;
  void *buckets;
};

/// Bags in the order [own feature, rank, sample]. There is room for `ranks * capacity` ids, and
/// the places after the last get the id -1 and the weight 0.
struct JaggedOutputs {
  void *offsets;
  void *ids;
  void *weights;
};

/// A table whose part p has the rows [bounds[p], bounds[p + 1]).
struct PartedTable {
  struct Part {
    const std::byte *data;
    /// The bytes from one outer index to the next, and from one row to the next.
    int64_t outerPitch, rowPitch;
  };
  const Part *parts;
  const int64_t *bounds;
  int64_t count;
  /// The part whose rows are not traffic.
  int64_t own;
};

/// One rank's `count` addends, and their sorted order.
struct Addends {
  const void *order;
  const void *list;
  int64_t count;
  int64_t rank;
  /// `accumulateParts` sets these to the places in the order that name the table's rows.
  int64_t begin, end;
  /// How far it has come.
  int64_t next;
  uint64_t head;
  /// If set, the order's entries are rows of this, and there is no list.
  const PartedTable *source;
  /// Null, or for each entry the row of the list that it adds. Entries may then share a row.
  const void *listRows;
  /// Null, or for each entry a factor in the accumulator's type. Only with `listRows`.
  const void *scales;
};

/// Where a visit counts the bytes that come from the mates.
struct Tally {
  /// Null, or gets a word for each.
  int64_t *byMate;
  /// All are added to this.
  int64_t *total;
};

} // namespace shardroute::runtime
