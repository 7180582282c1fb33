#include "Runtime/Comm/ThreadTransport.h"

#include "shardroute/Core/Errors.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <barrier>
#include <condition_variable>
#include <cstring>
#include <mutex>
#include <thread>

namespace shardroute::runtime {
namespace {

struct Network {
  /// The messages of a rank that have not met their counterparts, oldest first.
  struct Port {
    std::vector<Transport::Message> sends, receives;
  };

  explicit Network(int ranks) : ports(ranks), gathered(ranks), barrier(ranks) {
    for (Port &port : ports) {
      port.sends.reserve(ranks);
      port.receives.reserve(ranks);
    }
  }

  /// Nothing is buffered, so a send ends only with its receive.
  void deliver(int from, int to) {
    auto &sends = ports[from].sends, &receives = ports[to].receives;
    for (;;) {
      auto send = std::ranges::find(sends, to, &Transport::Message::peer);
      auto receive = std::ranges::find(receives, from, &Transport::Message::peer);
      if (send == sends.end() || receive == receives.end())
        return;
      EXPECT_GT(send->bytes, 0);
      EXPECT_EQ(send->bytes, receive->bytes) << "from rank " << from << " to rank " << to;
      std::memcpy(receive->data, send->data, std::min(send->bytes, receive->bytes));
      sends.erase(send);
      receives.erase(receive);
    }
  }

  std::mutex mutex;
  std::condition_variable changed;
  std::vector<Port> ports;
  std::vector<std::string> gathered;
  std::barrier<> barrier;
};

class ThreadTransport final : public Transport {
public:
  ThreadTransport(std::shared_ptr<Network> network, int rank, Status refusal)
      : network(std::move(network)), me(rank), refusal(std::move(refusal)) {}
  ThreadTransport(const ThreadTransport &) = delete;
  ThreadTransport &operator=(const ThreadTransport &) = delete;
  ~ThreadTransport() override { EXPECT_FALSE(isUnderWay) << "messages were never finished"; }

  int rank() const override { return me; }
  int size() const override { return static_cast<int>(network->ports.size()); }

  Result<std::vector<std::string>> allGather(std::string_view message) override {
    network->gathered[me] = message;
    network->barrier.arrive_and_wait();
    std::vector<std::string> all = network->gathered;
    network->barrier.arrive_and_wait();
    return all;
  }

  Status carriesMessages() const override { return refusal; }

  Status start(std::span<const Message> sends, std::span<const Message> receives) override {
    EXPECT_TRUE(refusal.ok());
    isUnderWay = true;
    std::scoped_lock lock(network->mutex);
    Network::Port &port = network->ports[me];
    port.sends.insert(port.sends.end(), sends.begin(), sends.end());
    port.receives.insert(port.receives.end(), receives.begin(), receives.end());
    for (int peer = 0; peer < size(); ++peer) {
      network->deliver(me, peer);
      network->deliver(peer, me);
    }
    network->changed.notify_all();
    return {};
  }

  Status finish(std::chrono::milliseconds timeout) override {
    isUnderWay = false;
    std::unique_lock lock(network->mutex);
    Network::Port &port = network->ports[me];
    if (network->changed.wait_for(lock, timeout,
                                  [&] { return port.sends.empty() && port.receives.empty(); }))
      return {};
    const int missing = (port.receives.empty() ? port.sends : port.receives).front().peer;
    port.sends.clear();
    port.receives.clear();
    return aborted("timed out after ", timeout.count(), " ms of waiting for rank ", missing);
  }

private:
  std::shared_ptr<Network> network;
  int me;
  Status refusal;
  bool isUnderWay = false;
};

} // namespace

void onTransports(int ranks, const std::function<void(const std::shared_ptr<Transport> &)> &body,
                  const Status &refusal) {
  auto network = std::make_shared<Network>(ranks);
  std::vector<std::jthread> threads;
  threads.reserve(ranks);
  for (int rank = 0; rank < ranks; ++rank)
    threads.emplace_back(
        [&, rank] { body(std::make_shared<ThreadTransport>(network, rank, refusal)); });
}

} // namespace shardroute::runtime
