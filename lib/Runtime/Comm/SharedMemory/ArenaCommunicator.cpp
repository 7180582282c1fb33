#include "Comm/SharedMemory/ArenaCommunicator.h"

#include "shardroute/Core/Errors.h"

#include <atomic>

namespace shardroute::runtime {

ArenaCommunicator::ArenaCommunicator(int rank, int size, std::shared_ptr<const Windows> windows)
    : Communicator(rank, size), windows_(std::move(windows)) {
  if (windows_)
    setNodes(windows_->nodes);
}

ArenaCommunicator::ArenaCommunicator(ArenaCommunicator &world, const Members &members)
    : Communicator(world, members), windows_(world.windows_) {
  for (int member : members)
    groupTag_ = groupTag_ * 31 + member + 1;
}

Result<Buffer> ArenaCommunicator::allocateShared(int64_t bytes) {
  return windows_ ? windows_->own->allocate(bytes) : Communicator::allocateShared(bytes);
}

std::span<const std::byte> ArenaCommunicator::sharedRange() const {
  return windows_ ? windows_->own->range() : std::span<const std::byte>();
}

Status ArenaCommunicator::doExpose(const char *name, const Exposure &mine,
                                   std::span<Exposure> all) {
  for (int peer = 0; windows_ && peer < size(); ++peer)
    if (!nodes().areTogether(worldRankOf(peer), worldRankOf(rank())))
      return aborted(name, ": rank ", worldRankOf(rank()), " cannot read the memory of rank ",
                     worldRankOf(peer), ", which is on another node");
  for (size_t i = 0; i < mine.size(); ++i)
    ownOffsets_[i] = isShared(mine[i], 1) ? mine[i] - sharedRange().data() : -1;
  SHARDROUTE_TRY(meet(name, Step::Expose));
  for (int peer = 0; peer < size(); ++peer)
    for (size_t i = 0; i < mine.size() && peer != rank(); ++i)
      all[peer][i] = offsets_[peer][i] < 0
                         ? nullptr
                         : windows_->peers[worldRankOf(peer)]->range().data() + offsets_[peer][i];
  return {};
}

Status ArenaCommunicator::doConceal(const char *name) {
  SHARDROUTE_TRY(meet(name, Step::Conceal));
  // A peer that timed out here has sent its message, but may have reused its buffers since.
  for (int peer = 0; windows_ && peer < size(); ++peer)
    if (peer != rank() && windows_->peers[worldRankOf(peer)]->isWithdrawn())
      return aborted(name, ": rank ", worldRankOf(peer), " gave up while rank ",
                     worldRankOf(rank()), " was reading");
  return {};
}

// A process may never come back, so readers are told instead of waited for.
void ArenaCommunicator::outlastReaders() {
  if (windows_)
    windows_->own->withdraw();
}

Status ArenaCommunicator::meet(const char *name, Step step) {
  constexpr int64_t bytes = sizeof(Offsets);
  for (int peer = 0; peer < size(); ++peer) {
    sends_[peer] = {0, bytes};
    receives_[peer] = {peer * bytes, bytes};
  }
  std::atomic_thread_fence(std::memory_order_release);
  Status met = run({name, reinterpret_cast<const std::byte *>(&ownOffsets_), sends_,
                    reinterpret_cast<std::byte *>(offsets_.data()), receives_},
                   step);
  std::atomic_thread_fence(std::memory_order_acquire);
  return met;
}

} // namespace shardroute::runtime
