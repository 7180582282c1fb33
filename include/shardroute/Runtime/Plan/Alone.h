// Making a plan without a word to the peers, which on a GPU would wait for the stream.
#pragma once

#include "shardroute/Executable.h"

namespace shardroute::runtime {

/// `Executable::prepare` for a caller who knows that the ranks' programs fit together. It fails if
/// the plan needs what only all ranks can set up: kernels to load, routes, links or a larger
/// window. The plan may be used only if no rank has failed. All give the same `number`, from 1 on,
/// and another for each plan.
Result<Plan> prepareAlone(const World &world, std::shared_ptr<const RankProgram> program,
                          int64_t number);

} // namespace shardroute::runtime
