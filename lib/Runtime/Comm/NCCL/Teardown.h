// Ending a world waits for its graphs, for the other ranks of its node and for the GPU, all without
// a time limit. So that happens on a thread which nobody joins.
#pragma once

#include <functional>
#include <memory>

namespace shardroute::runtime::cuda {

/// Does `work` unless the process is exiting, when CUDA may be gone. An exit waits for it a while.
void unlessExiting(const std::function<void()> &work);

/// Calls `destroy` on a thread of its own, once `graphs` has expired. Waits a few seconds for that,
/// or not at all for a graph. What is not destroyed by the end of the process is left to the
/// system.
void destroyInBackground(std::weak_ptr<const void> graphs, std::function<void()> destroy);

} // namespace shardroute::runtime::cuda
