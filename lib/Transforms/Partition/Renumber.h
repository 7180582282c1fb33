// Routes expect each owner's rows to follow those of the one before. Under `zigzag` and `hashed`
// they do not, so the positions are changed to fit, and the table stays where it is.
#pragma once

#include "Partition/PartBuilder.h"
#include "Support/Number.h"

namespace shardroute {

/// The positions of the same rows among the owners' parts of `dim`, laid end to end. Bad ones stay
/// as they are, so that messages name them.
Positions inOwnersOrder(PartBuilder &builder, const Layout &table, int64_t dim, const Layout &index,
                        const Positions &positions);

/// The same for one row of the table.
Number inOwnersOrder(const Layout &table, int64_t dim, Number row);
/// The part of its owner.
Place placeOf(const Layout &table, int64_t dim, Number row);

} // namespace shardroute
