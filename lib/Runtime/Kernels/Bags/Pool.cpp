// Pooling rows as they are read. The addresses of many bags' rows are listed first, so that rows
// can be prefetched across the ends of bags, and no branch depends on whose row an entry names.

#include "Kernels/Bags/BagWalk.h"

#include <array>

namespace shardroute::runtime::cpu::SHARDROUTE_ISA {
namespace {

/// The columns that are pooled in one pass over the index.
constexpr int64_t tileColumns = 1024;

/// The rows of some consecutive bags. The first and the last may be there only in part.
struct Batch {
  static constexpr int64_t capacity = 1024;

  struct Piece {
    int64_t bag;
    /// Its rows end here in the batch.
    int64_t end;
    /// The entries of the whole bag that are not ignored.
    int64_t asked;
    bool opens, closes;
  };

  int64_t size, pieceCount;
  // NOLINTBEGIN(modernize-avoid-c-arrays): see Common/Cpu.h.
  const std::byte *rows[capacity];
  int64_t entries[capacity];
  Piece pieces[capacity / 4];
  // NOLINTEND(modernize-avoid-c-arrays)
};

class BatchReader {
public:
  BatchReader(const PoolParams &params, const PartedTable &table, BagInputs inputs)
      : params(params), table(table), index(inputs.index), walk(params.bags, inputs.bounds) {}

  /// Returns false after the last bag.
  bool read(Batch &batch) {
    withInteger(params.bags.indexBytes,
                [&]<typename Index>(Index) { fill(static_cast<const Index *>(index), batch); });
    return batch.pieceCount > 0;
  }

  int64_t remoteRows() const { return remote; }

private:
  template <typename Index>
  void fill(const Index *positions, Batch &batch) {
    batch.size = batch.pieceCount = 0;
    while (bag < params.bags.count && batch.size < Batch::capacity &&
           batch.pieceCount < Batch::capacity / 4) {
      const bool opens = left.begin == left.end;
      if (opens) {
        left = walk.next();
        asked = countAsked(params.bags, positions, left);
      }
      const int64_t end = std::min(left.end, left.begin + Batch::capacity - batch.size);
      if (table.count == 1)
        list</*IsParted=*/false>(positions, {left.begin, end}, batch);
      else
        list</*IsParted=*/true>(positions, {left.begin, end}, batch);
      left.begin = end;
      batch.pieces[batch.pieceCount++] = {bag, batch.size, asked, opens, end == left.end};
      bag += end == left.end;
    }
    // Among so many rows, the hardware loses track of the index.
    const int64_t ahead = std::min(left.begin + Batch::capacity, params.bags.entries);
    for (int64_t entry = left.begin; entry < ahead; entry += cacheLineBytes / sizeof(Index))
      prefetchRow(positions + entry, 1);
  }

  template <bool IsParted, typename Index>
  void list(const Index *positions, BagWalk::Entries entries, Batch &batch) {
    const BagsParams bags = params.bags;
    const PartedTable parted = table;
    const bool gathered = params.gathered;
    const int64_t first = parted.bounds[0], rows = parted.bounds[parted.count] - first;
    int64_t size = batch.size, others = 0;
    for (int64_t entry = entries.begin; entry < entries.end; ++entry) {
      const int64_t position = positions[entry];
      const bool live = namesRow(bags, position, first, rows);
      const int64_t owner = IsParted ? partOf(parted.bounds, parted.count, position) : 0;
      const int64_t start = parted.bounds[owner];
      const int64_t row = (SHARDROUTE_UNPREDICTABLE(live) ? position : start) - start;
      batch.rows[size] =
          parted.parts[owner].data + (gathered ? entry : row) * parted.parts[owner].rowPitch;
      batch.entries[size] = entry;
      size += live;
      others += live & (owner != parted.own);
    }
    batch.size = size;
    remote += others;
  }

  const PoolParams &params;
  const PartedTable &table;
  const void *index;
  BagWalk walk;
  /// The bag that is being read, and what is left of it.
  int64_t bag = 0, asked = 0;
  BagWalk::Entries left{};
  int64_t remote = 0;
};

enum class Fold : uint8_t { Sum, WeightedSum, Max };

/// Pools the columns from `firstColumn` on.
template <typename Math, Fold Kind>
class TilePooler {
public:
  using Stored = typename Math::Stored;
  using Wide = typename Math::Wide;

  TilePooler(const PoolParams &params, int64_t firstColumn, const void *weights, void *pooled)
      : params(params), firstColumn(firstColumn),
        columns(std::min(tileColumns, params.width - firstColumn)),
        ahead(4 * prefetchDistance(columns * sizeof(Stored))),
        weights(static_cast<const Stored *>(weights)), pooled(pooled) {}

  void pool(const Batch &batch) {
    for (int64_t i = 0; i < std::min(ahead, batch.size); ++i)
      prefetchRow(rowOf(batch, i), columns * sizeof(Stored));
    for (int64_t number = 0, begin = 0; number < batch.pieceCount; ++number) {
      const Batch::Piece &piece = batch.pieces[number];
      int64_t column = 0;
      // The widest block fills half of AVX2's registers.
      foldBlocks<256 / sizeof(Wide)>(batch, begin, piece, column);
      foldBlocks<8>(batch, begin, piece, column);
      foldBlocks<1>(batch, begin, piece, column);
      if (piece.closes)
        finish(piece);
      begin = piece.end;
    }
  }

private:
  static constexpr Wide identity = Kind == Fold::Max ? -__builtin_inff() : 0;

  const Stored *rowOf(const Batch &batch, int64_t i) const {
    return reinterpret_cast<const Stored *>(batch.rows[i]) + firstColumn;
  }

  /// Folds a piece's rows into as many blocks of columns as are left.
  template <int64_t Block>
  [[gnu::always_inline]] void foldBlocks(const Batch &batch, int64_t begin,
                                         const Batch::Piece &piece, int64_t &column) {
    for (; column + Block <= columns; column += Block) {
      Wide block[Block]; // NOLINT(modernize-avoid-c-arrays): see Common/Cpu.h.
      for (int64_t c = 0; c < Block; ++c)
        block[c] = identity;
      if (!piece.opens)
        std::memcpy(block, totals + column, sizeof(block));
      for (int64_t i = begin; i < piece.end; ++i) {
        const Stored *later = rowOf(batch, std::min(i + ahead, batch.size - 1)) + column;
        prefetchRow(later, Block * sizeof(Stored));
        prefetchRow(later + Block - 1, 1);
        const Stored *row = rowOf(batch, i) + column;
        const Wide weight = Kind == Fold::WeightedSum ? Math::widen(weights[batch.entries[i]]) : 1;
#pragma GCC unroll 64
        for (int64_t c = 0; c < Block; ++c)
          block[c] = fold(block[c], Math::widen(row[c]), weight);
      }
      std::memcpy(totals + column, block, sizeof(block));
    }
  }

  static Wide fold(Wide total, Wide value, Wide weight) {
    if constexpr (Kind == Fold::Max)
      return larger(total, value);
    else
      return total + (Kind == Fold::Sum ? value : weight * value);
  }

  void finish(const Batch::Piece &piece) {
    if (piece.asked == 0)
      std::memset(totals, 0, columns * sizeof(Wide));
    else if (params.pooling == Pooling::Mean)
      for (int64_t c = 0; c < columns; ++c)
        totals[c] /= static_cast<Wide>(piece.asked);
    const int64_t offset = piece.bag * params.width + firstColumn;
    if (params.subtotals) {
      std::memcpy(static_cast<Wide *>(pooled) + offset, totals, columns * sizeof(Wide));
      return;
    }
    Stored *__restrict row = static_cast<Stored *>(pooled) + offset;
    for (int64_t c = 0, count = columns; c < count; ++c)
      row[c] = Math::narrow(totals[c]);
  }

  const PoolParams &params;
  int64_t firstColumn, columns, ahead;
  const Stored *weights;
  void *pooled;
  alignas(cacheLineBytes) Wide totals[tileColumns]; // NOLINT(modernize-avoid-c-arrays)
};

/// Returns the number of rows that lay in other parts than the own.
template <typename Math, Fold Kind>
int64_t poolTile(const PoolParams &params, const PartedTable &table, BagInputs inputs,
                 int64_t firstColumn, void *pooled) {
  TilePooler<Math, Kind> pooler(params, firstColumn, inputs.weights, pooled);
  BatchReader reader(params, table, inputs);
  for (Batch batch; reader.read(batch);)
    pooler.pool(batch);
  return reader.remoteRows();
}

} // namespace

int64_t poolParts(const PoolParams &params, const PartedTable &table, BagInputs inputs,
                  void *pooled) {
  int64_t remoteBytes = 0;
  withFloat(params, [&]<typename Math>(Math) {
    auto *onTile = params.pooling == Pooling::Max ? poolTile<Math, Fold::Max>
                   : params.weighted              ? poolTile<Math, Fold::WeightedSum>
                                                  : poolTile<Math, Fold::Sum>;
    const int64_t rowBytes = params.width * sizeof(typename Math::Stored);
    for (int64_t column = 0; column < params.width; column += tileColumns)
      remoteBytes = onTile(params, table, inputs, column, pooled) * rowBytes;
  });
  return remoteBytes;
}

void pool(const PoolParams &params, const void *table, BagInputs inputs, void *pooled) {
  const PartedTable::Part own{static_cast<const std::byte *>(table), 0,
                              params.width * byteWidth(params.type)};
  const std::array bounds = {params.firstRow, params.firstRow + params.rows};
  poolParts(params, {&own, bounds.data(), 1, 0}, inputs, pooled);
}

} // namespace shardroute::runtime::cpu::SHARDROUTE_ISA
