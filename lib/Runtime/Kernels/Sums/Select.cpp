// The combiners that keep one of two elements. Any order gives the same bits, so rows are updated
// where they lie.

#include "Kernels/Common/Comparison.h"
#include "Kernels/Sums/Merge.h"

namespace shardroute::runtime::cpu::SHARDROUTE_ISA {
namespace {

template <typename Bits>
void selectRow(const AccumulateParams &params, const Bits *__restrict update,
               Bits *__restrict row) {
  const Selection how{params.combiner, params.infinity};
  for (int64_t column = 0, width = params.width; column < width; ++column)
    row[column] = selected(how, row[column], update[column]);
}

template <typename Bits>
void fillWith(Bits value, int64_t count, Bits *elements) {
  for (int64_t i = 0; i < count; ++i)
    elements[i] = value;
}

/// For one outer index.
template <typename Bits, typename Slot>
void selectIntoSlice(const AccumulateParams &params, const Addends *all,
                     const ReceivedUnits *received, int64_t count, int64_t firstRow, int64_t outer,
                     Bits *table) {
  const int64_t width = params.width, bytes = width * sizeof(Bits), ahead = prefetchDistance(bytes);
  auto find = [&](const Addends &of, int64_t entry, uint64_t row) {
    const int64_t listed = of.count - (received ? received[of.rank].count : 0);
    const Bits *update = entry < listed
                             ? static_cast<const Bits *>(of.list) + (outer * listed + entry) * width
                             : static_cast<const Bits *>(received[of.rank].units) +
                                   ((entry - listed) * params.outer + outer) * width;
    prefetchRow(update, bytes);
    prefetchRow(table + row * width, bytes);
    return update;
  };
  const bool replaces = params.combiner == Combiner::Replace,
             isOneMerge = count <= mostMergedOrders;
  const Selection how{params.combiner, params.infinity};
  for (const Addends *of = all; replaces && !isOneMerge && of < all + count; ++of)
    for (int64_t place = of->begin; place < of->end; ++place)
      fillWith(neverSelected<Bits>(how), width,
               table + (static_cast<const Slot *>(of->order)[place] - firstRow) * width);

  bool isFirst = true;
  for (int64_t first = 0; first < count; first += mostMergedOrders)
    forEachMerged<Slot>(all + first, std::min(count - first, mostMergedOrders), firstRow, ahead,
                        find, [&](uint64_t row, uint64_t next, const Bits *update) {
                          Bits *own = table + row * width;
                          if (!replaces || !isOneMerge || !isFirst)
                            selectRow(params, update, own);
                          else if (width == 1)
                            *own = *update;
                          else
                            std::memcpy(own, update, bytes);
                          isFirst = next != row;
                        });
}

} // namespace

void selectIntoRows(const AccumulateParams &params, const Addends *all,
                    const ReceivedUnits *received, int64_t count, int64_t firstRow, void *table) {
  withBits(byteWidth(params.type), [&]<typename Bits>(Bits) {
    auto *elements = static_cast<Bits *>(table);
    const int64_t slice = params.rows * params.width;
    if (params.fresh)
      fillWith(static_cast<Bits>(params.freshBits), params.outer * slice, elements);
    withInteger(params.slotBytes, [&]<typename Slot>(Slot) {
      for (int64_t outer = 0; outer < params.outer && slice > 0; ++outer)
        selectIntoSlice<Bits, Slot>(params, all, received, count, firstRow, outer,
                                    elements + outer * slice);
    });
  });
}

void selectIntoUnits(const AccumulateParams &params, const void *list, const void *order,
                     const void *units, void *output) {
  auto at = [&](const void *slots, int64_t i) { return loadInteger(slots, params.slotBytes, i); };
  withBits(byteWidth(params.type), [&]<typename Bits>(Bits) {
    const int64_t unitWidth = params.outer * params.width;
    for (int64_t request = 0, place = 0; request < params.rows; ++request) {
      const int64_t number = at(units, request);
      Bits *unit = static_cast<Bits *>(output) + (number < 0 ? ~number : number) * unitWidth;
      fillWith(neverSelected<Bits>({params.combiner, params.infinity}), unitWidth, unit);
      for (; place < params.count && at(order, place) == request; ++place)
        for (int64_t outer = 0; outer < params.outer; ++outer)
          selectRow(params,
                    static_cast<const Bits *>(list) +
                        (outer * params.count + at(order, params.count + place)) * params.width,
                    unit + outer * params.width);
    }
  });
}

} // namespace shardroute::runtime::cpu::SHARDROUTE_ISA
