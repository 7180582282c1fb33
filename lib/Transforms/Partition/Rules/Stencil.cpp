#include "Partition/Rules/Stencil.h"

using namespace mlir;

namespace shardroute {
namespace {

using Source = Stencil::Source;

void addInput(SmallVector<Source, 1> &sources, unsigned number, const WindowedInput &input) {
  auto movesAlike = [](const WindowedInput::Dim &a, const WindowedInput::Dim &b) {
    return a.loop == b.loop && a.stride == b.stride;
  };
  auto *source = llvm::find_if(sources, [&](const Source &known) {
    return known.first().source == input.source && known.first().fill == input.fill &&
           llvm::all_of_zip(known.dims, input.dims, movesAlike);
  });
  if (source == sources.end())
    source = &sources.emplace_back(Source{.dims = input.dims});
  source->inputs.emplace_back(number, input);
  for (auto [all, own] : llvm::zip_equal(source->dims, input.dims)) {
    all.first = std::min(all.first, own.first);
    all.last = std::max(all.last, own.last);
    all.slides |= own.slides;
  }
}

int64_t elementsOf(const Source &source) {
  return cast<ShapedType>(source.first().source.getType()).getNumElements();
}

} // namespace

std::optional<int64_t> Source::dimOf(unsigned loop) const {
  const auto *found =
      llvm::find_if(dims, [&](const WindowedInput::Dim &dim) { return dim.loop == loop; });
  return found == dims.end() ? std::nullopt : std::optional(found - dims.begin());
}

Stencil Stencil::of(linalg::LinalgOp op) {
  Stencil stencil;
  for (OpOperand *input : op.getDpsInputOperands())
    if (std::optional<WindowedInput> windowed = WindowedInput::of(op, *input))
      addInput(stencil.sources, input->getOperandNumber(), *windowed);
  if (stencil.sources.empty() || op->getNumResults() != 1)
    return {};

  // A source whose windows move otherwise than the largest one's is likely a filter.
  for (const WindowedInput::Dim &dim : std::ranges::max(stencil.sources, {}, elementsOf).dims)
    if (dim.slides)
      stencil.loops.push_back(*dim.loop);
  llvm::sort(stencil.loops);
  auto isMain = [&](const WindowedInput::Dim &dim) {
    return dim.loop && llvm::is_contained(stencil.loops, *dim.loop);
  };
  llvm::erase_if(stencil.sources, [&](const Source &source) {
    return llvm::count_if(source.dims, isMain) < std::ssize(stencil.loops) ||
           llvm::any_of(source.dims, [&](const auto &dim) { return dim.slides && !isMain(dim); });
  });
  for (Source &source : stencil.sources)
    for (WindowedInput::Dim &dim : source.dims)
      dim.slides = isMain(dim);
  auto isAnchored = [&](unsigned loop) { return stencil.anchorOf(op, loop).has_value(); };
  return !stencil.loops.empty() && llvm::all_of(stencil.loops, isAnchored) ? stencil : Stencil();
}

const WindowedInput *Stencil::inputOf(unsigned operand) const {
  for (const Source &source : sources)
    for (const auto &[number, input] : source.inputs)
      if (number == operand)
        return &input;
  return nullptr;
}

std::optional<std::pair<unsigned, int64_t>> Stencil::anchorOf(linalg::LinalgOp op,
                                                              unsigned loop) const {
  for (OpOperand &operand : op->getOpOperands()) {
    const std::optional<unsigned> dim = op.getMatchingIndexingMap(&operand).getResultPosition(
        getAffineDimExpr(loop, op.getContext()));
    if (dim && !inputOf(operand.getOperandNumber()))
      return std::pair(operand.getOperandNumber(), *dim);
  }
  return std::nullopt;
}

double haloBytes(const Stencil &stencil, Grid &grid, const OpSharding &plan) {
  double bytes = 0;
  for (const Source &source : stencil.sources) {
    const auto type = cast<RankedTensorType>(source.first().source.getType());
    const ShardingAttr sharding = plan.operands[source.inputs.front().first];
    double growth = 1;
    Shape axes;
    for (auto [number, dim] : llvm::enumerate(source.dims)) {
      double ranks = 1, spans = 1;
      for (int64_t axis : sharding.getValue().axesCutting(static_cast<int64_t>(number))) {
        ranks *= static_cast<double>(grid.sizes()[axis]);
        if (dim.slides)
          axes.push_back(axis);
        spans *= static_cast<double>(sharding.getValue().placements[axis].blocksPerRank());
      }
      const auto overlap = static_cast<double>(dim.slides ? dim.last - dim.first : 0);
      const double block = std::ceil(static_cast<double>(type.getDimSize(number)) / ranks);
      growth *= ranks > 1 ? 1 + spans * overlap / block : 1;
    }
    // Even the widest halos must not seem to cost more than assembling the tensor.
    const double own = grid.mostBytes(type, sharding);
    bytes +=
        std::min(own * growth, grid.mostBytes(type, grid.replicatedAlong(axes, sharding, type))) -
        own;
  }
  return bytes;
}

} // namespace shardroute
