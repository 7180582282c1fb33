#include "Routing/Strategies/Strategy.h"

#include "shardroute/Core/Hashed.h"
#include "shardroute/Core/Nodes.h"
#include "shardroute/Dialect/Routes.h"

#include <llvm/ADT/TypeSwitch.h>

#include <algorithm>
#include <array>

using namespace mlir;

namespace shardroute {
namespace {

constexpr std::array byPreference = {&directStrategy, &plannedStrategy, &bucketedStrategy,
                                     &paddedStrategy, &allGatherStrategy};
// Last is the one whose size only `prepare` can tell.
constexpr std::array asFallbacks = {&directStrategy, &bucketedStrategy, &allGatherStrategy,
                                    &paddedStrategy, &plannedStrategy};
static_assert(std::ranges::is_permutation(byPreference, asFallbacks));

double rowElementsOf(Operation *op, RankedTensorType table, int64_t dim) {
  double elements = 1;
  for (auto [number, extent] : llvm::enumerate(table.getShape()))
    if (!std::cmp_equal(number, dim) && extent != ShapedType::kDynamic)
      elements *= static_cast<double>(extent);
  auto stated = op->getAttrOfType<IntegerAttr>(attr::rowElements);
  return stated ? std::max(elements, stated.getValue().signedRoundToDouble()) : elements;
}

} // namespace

ArrayRef<const Strategy *> strategies() { return byPreference; }

SmallVector<std::string> fallbackOptions() {
  return llvm::map_to_vector(asFallbacks,
                             [](const Strategy *one) { return std::string(one->name); });
}

int64_t Setting::membersPerNode(Operation *op, AxisAttr axis) const {
  MeshOp mesh = lookupMesh(op, axis.getMesh());
  if (ShapedType::isDynamicShape(mesh.getSizes()))
    return 1;
  return runtime::membersPerNode(RankGroups(mesh.getSizes().vec(), axisNumbers(mesh, axis)),
                                 ranksPerNode);
}

Access::Access(IndexOpInterface op, const Setting &setting)
    : setting(setting), table(op.getTable()), index(op.getIndex()), updates(op.getUpdates()),
      combiner(op.getCombiner()), sums(combiner == CombinerKind::Sum), dim(op.getDim()),
      wrap(op.getWrap()), ignore(op.getIgnoreAttr()), rows{table.getType().getDimSize(dim)} {
  llvm::TypeSwitch<Operation *>(op).Case<RoutedGatherOp, RoutedAddOp>([&](auto routed) {
    axis = routed.getAxis();
    rows = routed.getRows().vec();
    requests = routed.getRequests().value_or(ArrayRef<int64_t>()).vec();
  });
  rowElements = rowElementsOf(op, table.getType(), dim);
  isHashed = op->hasAttr(attr::hashed);
}

Access::Access(PoolingOpInterface op, const Setting &setting)
    : setting(setting), table(op.getTable()), index(op.getIndex()), updates(op.getUpdates()),
      combiner(op.getCombiner()), sums(op.getPooling() != PoolingKind::Max), dim(0), wrap(false),
      ignore(op.getIgnoreAttr()), rows{table.getType().getDimSize(dim)},
      rowElements(rowElementsOf(op, table.getType(), dim)), isHashed(op->hasAttr(attr::hashed)) {
  llvm::TypeSwitch<Operation *>(op).Case<RoutedBagOp, RoutedBagAddOp, RoutedProbeOp>(
      [&](auto routed) {
        axis = routed.getAxis();
        rows = routed.getRows().vec();
        if (const DenseI64ArrayAttr bags = routed.getBagsAttr(); bags && !op.isFlat())
          for (int64_t count : bags.asArrayRef())
            requests.push_back(count / op.getBagsPerRow() * index.getType().getDimSize(1));
      });
}

RankedTensorType Access::slotsFor(int64_t count) const {
  return RankedTensorType::get({},
                               IntegerType::get(table.getContext(), count <= INT32_MAX ? 32 : 64));
}

RankedTensorType Access::slotsType() const {
  int64_t asked = requests.empty() ? productOrDynamic(index.getType().getShape()) : total(requests);
  return slotsFor(std::max(*llvm::max_element(rows), asked));
}

Shape Access::positions() const {
  return requests.empty() ? Shape(ranks(), productOrDynamic(index.getType().getShape())) : requests;
}

Shape Access::capacities(int64_t parts) const {
  const int64_t mostRows = std::ranges::max(nodeRowsOf(rows, ranks() / parts));
  // Where only the filled part of a bucket travels, a smaller one would save too little.
  const bool isSpread =
      isHashed && !setting.backend->packs() && Dealer(ranks()).spreadsRunsOver(parts);
  Shape all = positions();
  for (int64_t &capacity : all) {
    if (setting.capacityFactor > 0)
      // A node's bucket holds all that those of its ranks would.
      capacity =
          std::min(capacity, ranks() / parts *
                                 runtime::capacityFor(setting.capacityFactor, capacity, ranks()));
    else if (isSpread)
      capacity = hashedCapacity(capacity, ranks(), parts);
    capacity = std::min(capacity, mostRows);
  }
  return all;
}

int64_t Access::perNode() const {
  if (!axis)
    return ranks();
  Operation *parent = Value(table).getParentRegion()->getParentOp();
  const bool isOneNode =
      setting.backend->device == kDLCPU &&
      (setting.backend->sharing == runtime::Sharing::None ||
       setting.ranksPerNode >= productOrDynamic(lookupMesh(parent, axis.getMesh()).getSizes()));
  return isOneNode ? ranks() : setting.membersPerNode(parent, axis);
}

bool Access::widenF32() const {
  return sums && setting.widenF32 && table.getType().getElementType().isF32();
}

bool Access::widens() const {
  return sums &&
         runtime::widens(*toElementType(table.getType().getElementType()), setting.widenF32);
}

Load::Load(const Access &access)
    : ranks(static_cast<double>(access.ranks())), peers(ranks - 1),
      ownRows(static_cast<double>(*llvm::max_element(access.rows))),
      allRows(static_cast<double>(total(access.rows))),
      positions(static_cast<double>(std::max<int64_t>(std::ranges::max(access.positions()), 0))),
      rowBytes(access.rowElements * static_cast<double>(elementBytes(access.table.getType()))),
      slotBytes(static_cast<double>(elementBytes(access.slotsType()))) {}

Cost flat(const Access &access, Cost cost) {
  const auto strangers = static_cast<double>(access.ranks() - access.perNode());
  cost.networkBytes = cost.bytesReceived * strangers / std::max(Load(access).peers, 1.0);
  cost.networkMessages = cost.collectives * strangers;
  return cost;
}

const char *requireStaticIndex(const Access &access) {
  return access.requests.empty() && !access.index.getType().hasStaticShape()
             ? "the index has a dynamic shape, and the op no `requests`"
             : nullptr;
}

} // namespace shardroute
