// A replay uses the addresses of its capture, and runs none of our host code. So what a captured
// call has used must last as long as the caller's graph, whatever its owner does.
#pragma once

#include "shardroute/Runtime/Device/Device.h"

#include <memory>
#include <utility>
#include <vector>

namespace shardroute::runtime {

/// The caller's graphs that use one thing.
class GraphUsers {
public:
  /// Adds the graph that `device` is capturing.
  void addCapture(Device &device) {
    std::shared_ptr<const void> token = token_.lock();
    if (!token)
      token_ = token = std::make_shared<char>();
    device.tieToCapture(token);
  }

  /// Any thread may ask.
  bool any() const { return !token_.expired(); }

private:
  std::weak_ptr<const void> token_;
};

/// Memory and kernels whose owners have gone, while graphs still use them.
class KeptForGraphs {
public:
  template <typename... Resources>
  void add(const GraphUsers &users, Resources... resources) {
    kept_.emplace_back(users, std::make_shared<std::tuple<Resources...>>(std::move(resources)...));
  }

  void dropUnused() {
    std::erase_if(kept_, [](const auto &entry) { return !entry.first.any(); });
  }

private:
  std::vector<std::pair<GraphUsers, std::shared_ptr<void>>> kept_;
};

} // namespace shardroute::runtime
