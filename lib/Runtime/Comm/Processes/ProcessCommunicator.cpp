// Ranks in processes that another library has connected. In each step, every pair of them trades
// envelopes, and then the blocks that were too large for those.

#include "Comm/Processes/ProcessCommunicator.h"

#include "Comm/Processes/Courier.h"
#include "Comm/Processes/Neighbours.h"
#include "shardroute/Core/Errors.h"

#include <pthread.h>

#include <cstring>
#include <utility>

namespace shardroute::runtime {
namespace {

/// Grows in a forked child. Unlike `getpid`, it costs no system call.
int generation() {
  static int forks = 0;
  [[maybe_unused]] static const int watching = pthread_atfork(nullptr, nullptr, [] { ++forks; });
  return forks;
}

/// What a world and its groups share.
struct Carriers {
  bool areInherited() const { return generation() != madeIn; }

  std::unique_ptr<Mailboxes> mailboxes;
  Courier courier;
  int madeIn = generation();
};

class ProcessCommunicator final : public ArenaCommunicator {
public:
  ProcessCommunicator(int rank, int size, std::shared_ptr<const Windows> windows,
                      std::shared_ptr<Carriers> carriers)
      : ArenaCommunicator(rank, size, std::move(windows)), carriers(std::move(carriers)) {
    sortPartners();
  }
  ProcessCommunicator(ProcessCommunicator &world, const Members &members)
      : ArenaCommunicator(world, members), carriers(world.carriers) {
    sortPartners();
  }

private:
  /// Starting at different peers spreads the load over them.
  void sortPartners() {
    for (int step = 1; step < size(); ++step) {
      const Partner partner = partnerAt((rank() + step) % size());
      (carriers->mailboxes->reaches(partner.rank) ? near : far).push_back(partner);
    }
  }

  Partner partnerAt(int member) const { return {member, worldRankOf(member)}; }
  Delivery deliveryOf(const Exchange &exchange, Step step) const {
    return {exchange, step, groupTag(), worldRankOf(rank())};
  }

  Status run(const Exchange &exchange, Step step) override {
    const Delivery delivery = deliveryOf(exchange, step);
    Status outcome = begin(delivery);
    isUnderWay = exchange.overlaps;
    if (outcome.ok() && !isUnderWay)
      outcome = end(delivery);
    return outcome.ok() ? outcome : withContext(exchange.name, outcome);
  }

  Status doFinish(const Exchange &exchange) override {
    if (!std::exchange(isUnderWay, false))
      return {};
    Status outcome = end(deliveryOf(exchange, stepOf(exchange)));
    return outcome.ok() ? outcome : withContext(exchange.name, outcome);
  }

  /// All that needs no word from a partner.
  Status begin(const Delivery &delivery) {
    if (carriers->areInherited())
      return aborted("this process is a fork of rank ", worldRankOf(rank()),
                     ", and cannot take its place in the world");
    carriers->mailboxes->post(delivery, near);
    SHARDROUTE_TRY(carriers->courier.post(delivery, far));
    const Envelope own = delivery.envelopeFor(partnerAt(rank()));
    ownBlock = delivery.accept(partnerAt(rank()), own);
    if (ownBlock.ok() && own.bytes > 0)
      std::memcpy(delivery.exchange().destination(rank()), delivery.exchange().source(rank()),
                  own.bytes);
    return {};
  }

  /// The transport's blocks travel by themselves, while this rank copies those of its neighbours.
  Status end(const Delivery &delivery) {
    SHARDROUTE_TRY(carriers->mailboxes->meet(delivery, near));
    SHARDROUTE_TRY(carriers->courier.meet(delivery, far));
    // Only now: giving up earlier could take back envelopes that partners are waiting for.
    SHARDROUTE_TRY(ownBlock);
    SHARDROUTE_TRY(carriers->mailboxes->complete(near));
    return carriers->courier.complete();
  }

  std::unique_ptr<Communicator> makeGroup(const Members &members) override {
    return std::make_unique<ProcessCommunicator>(*this, members);
  }

  void doAbort(const Status &reason) override {
    if (!isWorld() || carriers->areInherited())
      return;
    carriers->mailboxes->abandon(reason);
    carriers->courier.abandon();
  }

  std::shared_ptr<Carriers> carriers;
  /// Those that share memory with this rank, and the others.
  std::vector<Partner> near, far;
  Status ownBlock;
  /// An exchange that overlaps has begun, and has not been finished.
  bool isUnderWay = false;
};

} // namespace

Result<std::unique_ptr<Communicator>> makeProcessCommunicator(std::shared_ptr<Transport> transport,
                                                              const WorldOptions &options) {
  const Founders founders = Founders::on(*transport);
  SHARDROUTE_TRY_VALUE(neighbours, findNeighbours(founders, options));
  int strangers = 0;
  for (int peer = 0; peer < founders.size; ++peer)
    strangers += peer != founders.rank && !neighbours.mailboxes->reaches(peer);
  if (!neighbours.areEveryone)
    SHARDROUTE_TRY(
        withContext("some ranks share no memory, and need messages",
                    founders.agree(strangers ? transport->carriesMessages() : Status())));

  auto carriers = std::make_shared<Carriers>(Carriers{
      std::move(neighbours.mailboxes), Courier(std::move(transport), strangers, options.timeout)});

  return {std::make_unique<ProcessCommunicator>(
      founders.rank, founders.size, neighbours.areWholeNodes ? neighbours.windows : nullptr,
      carriers)};
}

} // namespace shardroute::runtime
