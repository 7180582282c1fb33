// Pictures of where tensors lie, and of what travels between ranks.
#pragma once

#include "shardroute/Core/ExchangeLog.h"
#include "shardroute/Core/Messenger.h"
#include "shardroute/Core/PlacedTensors.h"

#include <string>
#include <vector>

namespace shardroute::runtime {

/// SVG elements that lie between the origin and (width, height), in pixels.
struct Figure {
  int width = 0, height = 0;
  std::string elements;
};

/// Figures of one kind, under a heading and some lines on how to read them.
struct Section {
  std::string heading;
  std::vector<std::string> legend;
  std::vector<Figure> figures;
};

using Picture = std::vector<Section>;

/// Adds which ranks hold which block of each tensor. `program` is that of `rank`. Not collective.
void drawPlacements(Picture &picture, const Messenger &rank, const PlacedTensors &program);

/// Collective. On rank 0, adds the bytes that each rank sent to each other one in each exchange.
/// All ranks have logged the same exchanges, with `splitsReads`.
Status drawTraffic(Picture &picture, Messenger &rank, const ExchangeLog &log);

/// A document in ASCII that needs nothing else. It has its own background, and no id, class or
/// style sheet, so any number of them can be put into any page.
std::string toSvg(const Picture &picture);

} // namespace shardroute::runtime
