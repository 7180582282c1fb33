// The parameters of the local kernels. The compiler fills these structs and stores them in the
// generated code as arrays of 64-bit words, so every field is one word.
//
// Kernels see a tensor as [outer, rows, row]: the dimensions before the indexed one, that one, and
// those after it. Rows are named by slots, which are 32- or 64-bit integers. Among R rows, slot s
// names row s if 0 <= s < R and, for a kernel that wraps, row s + R if -R <= s < 0. Every other
// slot names nothing. So a slot keeps the sign of its position, one route serves ops that wrap and
// ops that do not, and no slot can lead a kernel out of bounds.
#pragma once

#include "shardroute/Core/Elements.h"

#include <cstdint>

namespace shardroute::runtime {

/// What routing found wrong with an index. A position equal to `ignore` is never wrong.
struct RouteFaults {
  struct First {
    int64_t found;
    int64_t position;
  };
  /// The first position outside [0, extent), and the first outside [-extent, extent).
  First plain, wrapped;
};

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

/// Splits `count` positions among owners, where owner p has the rows [bounds[p], bounds[p + 1]).
/// `requests[p, i]` is the slot of position i among the rows of owner p. `owners[i]`, an i32, is
/// the slot of its owner among all owners. Where there is none, both hold their type's minimum.
struct RouteParams {
  int64_t count;
  int64_t indexBytes;
  int64_t slotBytes;
  /// The rows of the whole table.
  int64_t extent;
  int64_t hasIgnore;
  int64_t ignore;
};

/// Moves rows between `table` [outer, rows, row] and `list` [outer, count, row], where entry i of
/// the list corresponds to the table's row that slot i names.
struct RowsParams {
  int64_t outer;
  int64_t rows;
  int64_t count;
  int64_t rowBytes;
  int64_t slotBytes;
  int64_t wrap;
  /// The table is [outer, rows, count, row] instead, and entry i corresponds to [:, row, i].
  int64_t perEntry;
  /// For `take`: an entry whose slot names nothing is zeroed, instead of being left unwritten.
  int64_t zeroFiller;
  /// The table lacks this many of the rows at its front and its back. Their slots name nothing.
  int64_t absentFront;
  int64_t absentBack;
  /// For `take` without `perEntry`: the list is [count, outer, row] instead.
  int64_t listByEntry;
  /// Only for the log of an exchange that carries these rows.
  ElementType type = ElementType::I8;
};

/// Sorts the `count` slots that name one of `rows` rows by that row, stably. The result is
/// [2, count], in the slots' type: the rows in order, and the entry that each came from. The
/// places after the last pair have the row -1.
struct SortParams {
  int64_t count;
  int64_t rows;
  int64_t slotBytes;
  int64_t wrap;
};

/// Adds the entries of `list` [outer, count, width] to the rows of `table` [outer, rows, width]
/// as a sorted order pairs them. Each row's sum is narrowed once, and depends on nothing but the
/// inputs. Rows that the order does not name are not touched.
struct AccumulateParams {
  int64_t outer;
  int64_t rows;
  int64_t count;
  int64_t width;
  int64_t slotBytes;
  ElementType type;
  /// Sum f32 in f64. f16 and bf16 are always summed in f32.
  int64_t widenF32;
  /// The table is not read. It counts as holding the low bytes of `freshBits` in every element, and
  /// all of it is written.
  int64_t fresh;
  int64_t freshBits;
  /// The last entries are this many received units, and `list` has only those before them.
  int64_t units;
};

/// Reduces [terms, count] to [count], in order. f16 and bf16 are combined in f32.
struct ReduceParams {
  int64_t terms;
  int64_t count;
  ElementType type;
  Reduction reduction;
};

/// Copies `runs` runs of `runBytes` each. A pitch is the distance between the starts of two runs.
struct CopyParams {
  int64_t runs;
  int64_t runBytes;
  int64_t toPitch;
  int64_t fromPitch;

  static CopyParams contiguous(int64_t bytes) { return {1, bytes, bytes, bytes}; }
};

/// Sets `count` elements of `elementBytes` each to the low bytes of `bits`.
struct FillParams {
  int64_t count;
  int64_t elementBytes;
  int64_t bits;
};

/// Records the route's fault for this kind of op in the status word, unless it holds one already.
struct CheckParams {
  int64_t wrap;
  int64_t extent;
  int64_t site;
};

} // namespace shardroute::runtime
