// One tensor, divided into the blocks that ranks hold.
#pragma once

#include "Canvas.h"
#include "shardroute/Core/Layout.h"

namespace shardroute::runtime {

/// Draws the blocks below what the canvas has, followed by notes on what they cannot show.
void drawBlocks(Canvas &canvas, const Layout &layout);

} // namespace shardroute::runtime
