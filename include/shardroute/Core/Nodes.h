// Which ranks share a machine.
#pragma once

#include "shardroute/Core/Layout.h"

#include <string>

namespace shardroute::runtime {

/// The most ranks that count as one node in an exchange of two levels.
inline constexpr int mostMates = 64;

/// The ranks per node of a world that lies on one, however many it has.
inline constexpr int64_t oneNode = INT64_MAX;

/// What tells machines apart, as NCCL does. Containers on several may well have the same name.
std::string machineName();

/// The same, unless the environment variable SHARDROUTE_NODE gives another.
std::string nodeName();

class Nodes {
public:
  /// All ranks on one.
  Nodes() = default;
  /// From each rank's `nodeName`.
  explicit Nodes(std::span<const std::string> names);

  bool areOne() const;
  bool areTogether(int a, int b) const { return numbers_.empty() || numbers_[a] == numbers_[b]; }

  /// The neighbours in rank order that share the node of `rank`, itself included. A longer run than
  /// `mostMates` is cut evenly.
  Span runOf(int rank, int ranks) const;

  /// The largest number that cuts all runs evenly.
  int ranksPerNode(int ranks) const;

private:
  std::vector<int> numbers_;
};

/// The largest number, up to `mostMates`, that cuts each of the groups evenly into parts which lie
/// on one node, if every `ranksPerNode` ranks of the world are a node.
int64_t membersPerNode(const RankGroups &groups, int64_t ranksPerNode);

} // namespace shardroute::runtime
