// The combiners that keep one of two elements. Any order gives the same bits, so rows are updated
// where they lie, and the orders of several ranks need no merge.

#include "Kernels/Common/Comparison.h"
#include "Kernels/Common/Cpu.h"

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

/// Calls `body` with each row of the table that an order names, and the update for it.
template <typename Bits, typename Body>
void forEachUpdate(const AccumulateParams &params, const Addends &addends, ReceivedUnits received,
                   int64_t firstRow, Bits *table, Body body) {
  const auto *list = static_cast<const Bits *>(addends.list);
  const auto *units = static_cast<const Bits *>(received.units);
  const int64_t listed = addends.count - received.count, width = params.width;
  for (int64_t outer = 0; outer < params.outer; ++outer) {
    for (int64_t place = addends.begin; place < addends.end; ++place) {
      const int64_t row = loadInteger(addends.order, params.slotBytes, place) - firstRow;
      const int64_t entry = loadInteger(addends.order, params.slotBytes, addends.count + place);
      body(entry < listed ? list + (outer * listed + entry) * width
                          : units + ((entry - listed) * params.outer + outer) * width,
           table + (outer * params.rows + row) * width);
    }
  }
}

} // namespace

void selectIntoRows(const AccumulateParams &params, const Addends *all,
                    const ReceivedUnits *received, int64_t count, int64_t firstRow, void *table) {
  withBits(byteWidth(params.type), [&]<typename Bits>(Bits) {
    auto *elements = static_cast<Bits *>(table);
    auto forAll = [&](auto body) {
      for (const Addends *of = all; of < all + count; ++of)
        forEachUpdate(params, *of, received ? received[of->rank] : ReceivedUnits(), firstRow,
                      elements, body);
    };
    if (params.fresh)
      fillWith(static_cast<Bits>(params.freshBits), params.outer * params.rows * params.width,
               elements);
    const Bits never = neverSelected<Bits>({params.combiner, params.infinity});
    if (params.combiner == Combiner::Replace)
      forAll([&](const Bits *, Bits *row) { fillWith(never, params.width, row); });
    forAll([&](const Bits *update, Bits *row) { selectRow(params, update, row); });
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
