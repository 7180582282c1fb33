#include "Partition/Grid.h"

using namespace mlir;

namespace shardroute {

void cutInnermost(Sharding &sharding, int64_t axis, Placement cut) {
  sharding.placements[axis] = {};
  if (!sharding.axesCutting(cut.dim).empty())
    cut.sizes.clear();
  sharding.placements[axis] = std::move(cut);
  sharding.order = sharding.nestingOrder();
  std::erase(sharding.order, axis);
  sharding.order.push_back(axis);
}

Grid::Grid(MeshOp mesh)
    : mesh_(mesh), sizes_(mesh.getSizes().vec()),
      replicated_(ShardingAttr::get(mesh.getContext(),
                                    FlatSymbolRefAttr::get(mesh.getSymNameAttr()),
                                    {std::vector<Placement>(sizes_.size())})) {}

ShardingAttr Grid::canonical(Sharding sharding, RankedTensorType whole) const {
  for (auto [placement, size] : llvm::zip_equal(sharding.placements, sizes_)) {
    placement.openSizes = false;
    if (size == 1)
      placement = {};
    else if (!placement.sizes.empty() &&
             placement.sizes == defaultSizes(whole.getDimSize(placement.dim), size))
      placement.sizes.clear();
  }
  if (!sharding.order.empty()) {
    // The axes of each dimension trade places among themselves, and no others move.
    Shape order = Sharding{sharding.placements}.nestingOrder();
    for (int64_t dim : llvm::seq(whole.getRank())) {
      const Shape nested = sharding.axesCutting(dim);
      Shape places = nested;
      llvm::sort(places);
      for (auto [place, axis] : llvm::zip_equal(places, nested))
        order[place] = axis;
    }
    sharding.order = llvm::is_sorted(order) ? Shape() : order;
  }
  return ShardingAttr::get(replicated_.getContext(), replicated_.getMesh(), sharding);
}

ShardingAttr Grid::canonical(ShardingAttr stated, RankedTensorType whole) const {
  return stated ? canonical(stated.getValue(), whole) : replicated_;
}

ShardingAttr Grid::replicatedAlong(ArrayRef<int64_t> axes, ShardingAttr sharding,
                                   RankedTensorType whole) const {
  if (axes.empty())
    return sharding;
  Sharding rest = sharding.getValue();
  for (int64_t axis : axes)
    rest.placements[axis] = {};
  return canonical(std::move(rest), whole);
}

Grid::Placed &Grid::placed(RankedTensorType whole, ShardingAttr sharding) {
  std::unique_ptr<Placed> &known = placed_[{whole, sharding}];
  if (!known) {
    Layout layout = *Layout::create(sizes_, whole.getShape().vec(), sharding.getValue());
    RankedTensorType local = whole.clone(layout.commonShape(ShapedType::kDynamic));
    known = std::make_unique<Placed>(std::move(layout), local);
  }
  return *known;
}

const Layout &Grid::layout(RankedTensorType whole, ShardingAttr sharding) {
  return placed(whole, sharding).layout;
}

RankedTensorType Grid::localType(RankedTensorType whole, ShardingAttr sharding) {
  return placed(whole, sharding).localType;
}

double Grid::mostBytes(RankedTensorType whole, ShardingAttr sharding) {
  Placed &known = placed(whole, sharding);
  if (!known.mostBytes) {
    int64_t most = 0;
    for (int64_t rank : llvm::seq(known.layout.ranks()))
      most = std::max(most, product(known.layout.part(rank).shape()));
    known.mostBytes = static_cast<double>(most * elementBytes(whole));
  }
  return *known.mostBytes;
}

std::string Grid::describe(ShardingAttr sharding) const {
  return axes() == 1 ? toString(sharding.getValue().placements.front())
                     : toString(sharding.getValue());
}

} // namespace shardroute
