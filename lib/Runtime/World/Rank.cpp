#include "shardroute/Runtime/World/Rank.h"

#include "shardroute/Core/Errors.h"
#include "shardroute/Core/Layout.h"

#include <unistd.h>

#include <algorithm>
#include <utility>

namespace shardroute::runtime {

Status verifyWorld(int ranks, const WorldOptions &options) {
  if (ranks < 1 || ranks > maxRanks)
    return invalidArgument("a world has from 1 to ", maxRanks, " ranks, but got ", ranks);
  // Longer ones would overflow the clock's nanoseconds.
  constexpr std::chrono::milliseconds longest = std::chrono::years(100);
  if (options.timeout.count() <= 0 || options.timeout > longest)
    return invalidArgument("the time-out must be from 1 to ", longest.count(), " ms, but got ",
                           options.timeout.count());
  return {};
}

Rank::Rank(Rank *world, Device &device, Communicator &communicator)
    : world_(world ? *world : *this), process_(getpid()), device_(&device),
      communicator_(&communicator), sends_(size()), receives_(size()) {
  spareBounds_.fill(std::vector<int64_t>(size() + 1));
}

Result<World> Rank::makeWorld(std::unique_ptr<Device> device,
                              std::unique_ptr<Communicator> communicator) {
  std::shared_ptr<Rank> rank(new Rank(nullptr, *device, *communicator), [](Rank *dropped) {
    if (dropped->process_ != getpid())
      return;
    dropped->settle();
    dropped->communicator_->endWorld([dropped] { delete dropped; });
  });
  rank->ownDevice_ = std::move(device);
  rank->ownCommunicator_ = std::move(communicator);
  rank->reports_.resize(rank->size());
  rank->makeRounds();
  rank->sites_.resize(judgedRefusal + 1);
  constexpr int64_t reportBytes = sizeof(Report), faultsBytes = sizeof(RouteFaults);
  SHARDROUTE_TRY_VALUE(words, rank->device().allocate((rank->size() + 1) * reportBytes +
                                                      faultsBytes + 2 * int64_t{sizeof(int64_t)}));
  rank->statusWords_ = std::move(words);
  SHARDROUTE_TRY_VALUE(snapshot, rank->device().makeReadback(rank->size() * reportBytes));
  rank->snapshot_ = std::move(snapshot);
  if (!rank->device().isHostReadable())
    SHARDROUTE_TRY(rank->allocateStaging());
  rank->device().fill({reportBytes, 1, 0}, rank->statusWord());
  rank->device().fill({faultsBytes, 1, 1}, rank->certainFault());
  rank->device().fill({2, sizeof(int64_t), 0}, rank->windowBytesWord());
  SHARDROUTE_TRY(rank->health());
  return World(std::move(rank));
}

Rank &Rank::group(const Shape &mesh, const Shape &axes) {
  const RankGroups groups(mesh, axes);
  const int64_t own = groups.groupOf(world_.rank());
  Members members(groups.size());
  for (int64_t member = 0; member < groups.size(); ++member)
    members[member] = static_cast<int>(groups.rankAt(own, member));
  return groups.count() == 1 && std::ranges::is_sorted(members) ? world_ : group(members);
}

Rank &Rank::rail(int perNode) {
  Rank *&found = rails_[perNode];
  if (!found) {
    Members members;
    for (int member = rank() % perNode; member < size(); member += perNode)
      members.push_back(communicator_->worldRankOf(member));
    found = &group(members);
  }
  return *found;
}

Rank &Rank::mates(int perNode) {
  Rank *&found = mates_[perNode];
  if (!found) {
    Members members;
    for (int place = 0; place < perNode; ++place)
      members.push_back(communicator_->worldRankOf(rank() - rank() % perNode + place));
    found = &group(members);
  }
  return *found;
}

void Rank::makeRounds() {
  if (!rounds_.empty())
    return;
  int stride = size();
  for (int64_t radix : radicesOf(size())) {
    const int first = rank() - rank() % stride;
    stride /= static_cast<int>(radix);
    Members members;
    for (int digit = 0; digit < radix; ++digit)
      members.push_back(communicator_->worldRankOf(first + digit * stride + rank() % stride));
    rounds_.push_back(&group(members));
  }
}

Status Rank::findNodes() {
  if (communicator_->knowsNodes())
    return {};
  SHARDROUTE_TRY_VALUE(names, allGather("finding nodes", nodeName()));
  communicator_->setNodes(Nodes(names));

  return {};
}

Rank &Rank::group(const Members &members) {
  Communicator &communicator = communicator_->group(members);
  std::unique_ptr<Rank> &group = world_.groups_[&communicator];
  if (!group)
    group.reset(new Rank(&world_, *device_, communicator));
  return *group;
}

void Rank::settle() {
  if (process_ == getpid() && !device_->isCapturing())
    static_cast<void>(communicator_->drain());
}

Result<int64_t> Rank::windowBytes() {
  SHARDROUTE_TRY(refuseCapture("counting traffic"));
  // A download waits for earlier exchanges too, but without a time-out.
  SHARDROUTE_TRY(communicator_->drain());
  int64_t bytes = 0;
  SHARDROUTE_TRY(device_->download(&bytes, windowBytesWord(), sizeof(bytes)));
  return bytes;
}

void Rank::beginStep(SumTarget target) { world_.stepping_ = {target}; }

SumTarget Rank::sumTarget(void *table) {
  Stepping &stepping = world_.stepping_;
  if (!stepping.target.step)
    return table;
  ++stepping.sums;
  if (stepping.target.table != table)
    return table;
  ++stepping.steps;
  return stepping.target;
}

void Rank::endStep() {
  const auto [target, sums, steps] = std::exchange(world_.stepping_, {});
  if (target.step && (sums != 1 || steps != 1))
    communicator_->abort(aborted("the plan of an optimizer's step made ", sums, " sums, ", steps,
                                 " of them into its table, but must make just that one"));
}

Status Rank::refuseCapture(const char *name) const {
  if (device_->isCapturing())
    return invalidArgument(name, " waits for the stream, but the stream is being captured");
  return {};
}

Status Rank::health() const {
  communicator_->noticeFailure();
  return communicator_->status().ok() ? device_->status() : communicator_->status();
}

} // namespace shardroute::runtime
