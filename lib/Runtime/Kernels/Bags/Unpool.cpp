// The adjoint of pooling, on `sort` and `accumulate`.

#include "Kernels/Bags/BagWalk.h"
#include "Kernels/Bags/Scratch.h"

#include <numeric>

namespace shardroute::runtime::cpu::SHARDROUTE_ISA {
namespace {

/// Lists the row, the bag and the factor of each entry that names one of the table's rows.
template <typename Math, typename Index, typename Slot>
int64_t listOwnEntries(const PoolParams params, BagInputs inputs, Slot *rows, Slot *bags,
                       typename Math::Wide *scales) {
  using Wide = typename Math::Wide;
  const auto *index = static_cast<const Index *>(inputs.index);
  const auto *weights = static_cast<const typename Math::Stored *>(inputs.weights);
  int64_t live = 0;
  BagWalk walk(params.bags, inputs.bounds);
  for (int64_t bag = 0; bag < params.bags.count; ++bag) {
    const BagWalk::Entries entries = walk.next();
    const int64_t first = live;
    for (int64_t entry = entries.begin; entry < entries.end; ++entry) {
      const int64_t position = index[entry];
      rows[live] = static_cast<Slot>(static_cast<uint64_t>(position) - params.firstRow);
      bags[live] = static_cast<Slot>(bag);
      if (params.weighted)
        scales[live] = Math::widen(weights[entry]);
      live += namesRow(params.bags, position, params.firstRow, params.rows);
    }
    if (params.pooling == Pooling::Mean && live > first) {
      const Wide share = 1 / static_cast<Wide>(countAsked(params.bags, index, entries));
      for (int64_t i = first; i < live; ++i)
        scales[i] = share;
    }
  }
  return live;
}

/// Gives their number.
int64_t listEntries(const PoolParams &params, BagInputs inputs, int64_t slotBytes, void *rows,
                    void *bags, void *scales) {
  int64_t live = 0;
  withFloat(params, [&]<typename Math>(Math) {
    withInteger(params.bags.indexBytes, [&]<typename Index>(Index) {
      withInteger(slotBytes, [&]<typename Slot>(Slot) {
        live = listOwnEntries<Math, Index>(params, inputs, static_cast<Slot *>(rows),
                                           static_cast<Slot *>(bags),
                                           static_cast<typename Math::Wide *>(scales));
      });
    });
  });
  return live;
}

/// An order that has the entries as they come.
template <typename Slot>
void keepOrder(const void *rows, int64_t count, void *order) {
  Slot *entries = std::copy_n(static_cast<const Slot *>(rows), count, static_cast<Slot *>(order));
  std::iota(entries, entries + count, Slot{0});
}

} // namespace

void unpool(const UnpoolParams &params, const void *list, BagInputs inputs, SumTarget target,
            std::byte *scratch) {
  UnpoolScratch layout(kDLCPU, params);
  std::byte *rows = scratch + layout.slots, *bags = scratch + layout.bags;
  std::byte *order = scratch + layout.order, *scales = scratch + layout.scales;
  // Only the entries that count are sorted, since an index may be mostly spare room.
  const int64_t live = listEntries(params.pool, inputs, layout.sort.slotBytes, rows, bags, scales);
  layout.sort.count = layout.sum.count = live;
  // A row that is as wide as its accumulator gets the same bits from one addend at a time.
  const ElementType type = params.pool.type;
  if (params.fresh || target.step ||
      (type != ElementType::F64 && (type != ElementType::F32 || params.pool.widenF32)))
    sort(layout.sort, rows, order, scratch + layout.work);
  else if (layout.sort.slotBytes == sizeof(int32_t))
    keepOrder<int32_t>(rows, live, order);
  else
    keepOrder<int64_t>(rows, live, order);
  const bool isScaled = params.pool.weighted || params.pool.pooling == Pooling::Mean;
  Addends addends{.order = order,
                  .list = list,
                  .count = live,
                  .listRows = bags,
                  .scales = isScaled ? scales : nullptr};
  accumulateParts(layout.sum, &addends, nullptr, 1, 0, target);
}

} // namespace shardroute::runtime::cpu::SHARDROUTE_ISA
