#include "shardroute/Core/Halo.h"

#include "Resharding/Stager.h"

#include <algorithm>

namespace shardroute::runtime {
namespace {

Shape stepsShape(const Resharding &resharding) {
  Shape shape = resharding.shape;
  for (const Window &window : resharding.windows)
    shape[window.dim] = window.steps;
  return shape;
}

int64_t floorOf(int64_t number, int64_t divisor) {
  return number / divisor - (number % divisor < 0 ? 1 : 0);
}

/// The most of these steps that read one of the held spans and nothing else.
Span interiorOf(Span steps, const Window &window, const Spans &held) {
  Span best{steps.end(), 0};
  for (Span span : held) {
    const int64_t start = std::max(steps.start, -floorOf(window.first - span.start, window.stride));
    const int64_t end =
        std::min(steps.end(), floorOf(span.end() - 1 - window.last, window.stride) + 1);
    if (end - start > best.size)
      best = {start, end - start};
  }
  return best;
}

/// The axes along which some rank lacks an element.
Shape exchangeAxes(const Halo &halo, const std::vector<Window> &windows) {
  Shape axes;
  for (int64_t rank = 0; axes.empty() && rank < halo.from.ranks(); ++rank) {
    const Part reach = halo.reach(rank);
    if (intersect(reach, halo.from.part(rank)).elements() < reach.elements())
      for (const Window &window : windows)
        std::ranges::copy(halo.from.sharding().axesCutting(window.dim), std::back_inserter(axes));
  }
  std::ranges::sort(axes);
  return axes;
}

} // namespace

Halo::Halo(const Resharding &resharding)
    : from(*Layout::create(resharding.mesh, resharding.shape, resharding.from)),
      to(*Layout::create(resharding.mesh, stepsShape(resharding), resharding.to)),
      windows(resharding.windows), hasInterior(resharding.hasInterior) {}

std::vector<Tile> Halo::tiles(int64_t rank) const {
  const Part steps = to.part(rank);
  Shape across = steps.shape();
  for (const Window &window : windows)
    across[window.dim] = 1;
  std::vector<Tile> tiles;
  addTiles(tiles, {{}, product(across), hasInterior}, steps, from.part(rank));
  return tiles;
}

Part Halo::reads(int64_t rank, const Tile &tile) const {
  Part part = to.part(rank);
  for (size_t number = 0; number < windows.size(); ++number)
    part.dims[windows[number].dim] = {windows[number].reads(tile.steps[number])};
  return part;
}

// An edge along one window is not cut again along the later ones, so it includes the corners.
void Halo::addTiles(std::vector<Tile> &tiles, Tile partial, const Part &steps,
                    const Part &held) const {
  if (partial.steps.size() == windows.size())
    return tiles.push_back(std::move(partial));
  const Window &window = windows[partial.steps.size()];
  auto goOn = [&](Span span, bool isInterior) {
    if (span.size == 0)
      return;
    Tile tile{{}, partial.elementsRead * window.reads(span).size, isInterior};
    tile.steps.reserve(windows.size());
    tile.steps = partial.steps;
    tile.steps.push_back(span);
    addTiles(tiles, std::move(tile), steps, held);
  };
  for (Span span : steps.dims[window.dim]) {
    const Span inner =
        interiorOf(span, window, partial.isInterior ? held.dims[window.dim] : Spans());
    goOn({span.start, inner.start - span.start}, false);
    goOn(inner, true);
    goOn({inner.end(), span.end() - inner.end()}, false);
  }
}

Part Halo::reach(int64_t rank) const {
  Part part = to.part(rank);
  for (const Window &window : windows) {
    Spans reads;
    for (Span steps : part.dims[window.dim]) {
      const Span span = window.reads(steps);
      const int64_t start = std::max(span.start, reads.empty() ? 0 : reads.back().end());
      const int64_t end = std::min(span.end(), from.shape()[window.dim]);
      if (start < end)
        appendSpan(reads, {start, end - start});
    }
    part.dims[window.dim] = std::move(reads);
  }
  return part;
}

int64_t Halo::edgeElements(int64_t rank) const {
  int64_t elements = 0;
  for (const Tile &tile : tiles(rank))
    elements += tile.isInterior ? 0 : tile.elementsRead;
  return elements;
}

ReshardSteps haloSteps(const Resharding &resharding, int64_t rank) {
  const Halo halo(resharding);
  const Part input = halo.from.part(rank), reach = halo.reach(rank);
  const int64_t width = byteWidth(resharding.type);
  ReshardSteps plan{.axes = exchangeAxes(halo, resharding.windows)};
  Stager stager(plan, width);

  std::vector<Stager::Target> edges;
  int64_t elements = 0;
  bool passesAnEnd = false;
  for (const Tile &tile : halo.tiles(rank)) {
    if (tile.isInterior)
      continue;
    edges.push_back({halo.reads(rank, tile), elements * width});
    passesAnEnd |= intersect(edges.back().part, reach).elements() < tile.elementsRead;
    elements += tile.elementsRead;
    stager.keep(input, edges.back());
  }
  plan.resultElements = elements;
  if (passesAnEnd)
    plan.fillBits = resharding.fillBits;

  const RankGroups groups(resharding.mesh, plan.axes);
  for (int64_t member = 0; member < groups.size(); ++member) {
    const int64_t peer = groups.rankAt(groups.groupOf(rank), member);
    plan.sends.push_back(peer == rank ? Block()
                                      : stager.send(intersect(input, halo.reach(peer)), input));
    plan.receives.push_back(
        peer == rank ? Block() : stager.receive(intersect(halo.from.part(peer), reach), edges));
  }
  return plan;
}

} // namespace shardroute::runtime
