#include "shardroute/Core/Nodes.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <fstream>
#include <map>
#include <numeric>

namespace shardroute::runtime {
namespace {

int64_t largestDivisorForMates(int64_t count) {
  int64_t divisor = std::min<int64_t>(count, mostMates);
  while (count % divisor != 0)
    --divisor;
  return divisor;
}

} // namespace

std::string machineName() {
  if (const char *claimed = std::getenv("NCCL_HOSTID"))
    return claimed;
  std::array<char, 256> host{};
  gethostname(host.data(), host.size() - 1);
  std::string boot;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> boot;
  return host.data() + boot;
}

std::string nodeName() {
  const char *claimed = std::getenv("SHARDROUTE_NODE");
  return claimed ? claimed : machineName();
}

Nodes::Nodes(std::span<const std::string> names) {
  std::map<std::string_view, int> byName;
  for (const std::string &name : names)
    numbers_.push_back(byName.try_emplace(name, byName.size()).first->second);
}

bool Nodes::areOne() const {
  return std::ranges::all_of(numbers_, [](int number) { return number == 0; });
}

Span Nodes::runOf(int rank, int ranks) const {
  int first = rank, end = rank + 1;
  while (first > 0 && areTogether(first - 1, rank))
    --first;
  while (end < ranks && areTogether(end, rank))
    ++end;
  const int64_t size = largestDivisorForMates(end - first);
  return {rank - (rank - first) % size, size};
}

int Nodes::ranksPerNode(int ranks) const {
  int64_t common = 0;
  for (int rank = 0; rank < ranks;) {
    const Span run = runOf(rank, ranks);
    common = std::gcd(common, run.size);
    rank = static_cast<int>(run.end());
  }
  return static_cast<int>(common);
}

int64_t membersPerNode(const RankGroups &groups, int64_t ranksPerNode) {
  int64_t common = groups.size();
  for (int64_t group = 0; group < groups.count(); ++group)
    for (int64_t member = 1; member < groups.size(); ++member)
      if (groups.rankAt(group, member) / ranksPerNode !=
          groups.rankAt(group, member - 1) / ranksPerNode)
        common = std::gcd(common, member);
  return largestDivisorForMates(common);
}

} // namespace shardroute::runtime
