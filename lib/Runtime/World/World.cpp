#include "shardroute/World.h"

#include "shardroute/Core/Errors.h"
#include "shardroute/Runtime/World/Rank.h"

#include <algorithm>
#include <system_error>
#include <thread>

namespace shardroute {

int World::rank() const { return rank_->rank(); }

int World::size() const { return rank_->size(); }

DLDevice World::device() const { return rank_->device().location(); }

Result<std::shared_ptr<void>> World::allocate(int64_t bytes) const {
  SHARDROUTE_TRY_VALUE(buffer,
                       runtime::allocateReadable(rank_->communicator(), rank_->device(), bytes));
  return std::shared_ptr<void>(std::move(buffer));
}

Status World::wait() { return rank_->wait(); }

Status runOnThreads(std::vector<World> worlds, const std::function<Status(World &)> &body) {
  std::vector<Status> outcomes(worlds.size());
  // Each thread drops its world on return, which releases peers that still wait for it.
  auto runRank = [&](size_t rank) {
    World world = std::move(worlds[rank]);
    try {
      outcomes[rank] = body(world);
    } catch (const std::bad_alloc &) {
      outcomes[rank] = {StatusCode::OutOfMemory, concat("rank ", rank, " ran out of memory")};
    }
  };
  {
    std::vector<std::jthread> threads;
    for (size_t rank = 0; rank < worlds.size(); ++rank) {
      try {
        threads.emplace_back(runRank, rank);
      } catch (const std::system_error &error) {
        outcomes[rank] = {StatusCode::Unavailable, concat("cannot start thread ", rank, " of ",
                                                          worlds.size(), ": ", error.what())};
        worlds[rank] = World(nullptr);
      }
    }
  }
  // An abort is often the echo of another rank's failure, so that one comes first.
  auto first = std::ranges::min_element(outcomes, {}, [](const Status &outcome) {
    return std::pair(outcome.ok(), outcome.code() == StatusCode::Aborted);
  });
  return first == outcomes.end() ? Status() : *first;
}

} // namespace shardroute
