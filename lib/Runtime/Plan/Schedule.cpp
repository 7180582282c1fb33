// Schedules grow with the number of ranks, so only hashes are shared until one differs.

#include "Plan/Schedule.h"

#include "shardroute/Core/Difference.h"
#include "shardroute/Core/Errors.h"

#include <algorithm>

namespace shardroute::runtime {
namespace {

constexpr size_t hashBytes = sizeof(uint64_t);

void appendHash(std::string &hashes, const std::string &text) {
  uint64_t fnv = 0xcbf29ce484222325;
  for (char byte : text)
    fnv = (fnv ^ static_cast<unsigned char>(byte)) * 0x100000001b3;
  hashes.append(reinterpret_cast<const char *>(&fnv), hashBytes);
}

struct Difference {
  size_t step;
  int64_t first, second;
};

/// Each rank has two hashes for a step: of its groups, and of its text. All ranks find the same
/// difference, since each relies on its own groups only once they are known to be everyone's.
std::optional<Difference> firstDifference(const std::vector<std::string> &hashes, const Shape &mesh,
                                          const std::vector<ScheduleEntry> &schedule) {
  auto hashOf = [&](int64_t rank, size_t number) {
    const std::string_view all = hashes[rank];
    return all.substr(std::min(all.size(), number * hashBytes), hashBytes);
  };
  const int64_t ranks = std::ssize(hashes);
  for (size_t step = 0;; ++step) {
    for (int64_t rank = 1; rank < ranks; ++rank)
      if (hashOf(rank, 2 * step) != hashOf(0, 2 * step))
        return Difference{step, 0, rank};
    if (step == schedule.size())
      return std::nullopt;
    const Shape &axes = schedule[step].axes;
    const RankGroups groups = axes.empty() ? RankGroups({ranks}, {0}) : RankGroups(mesh, axes);
    for (int64_t rank = 1; rank < ranks; ++rank)
      if (const int64_t leader = groups.leaderOf(rank);
          hashOf(rank, 2 * step + 1) != hashOf(leader, 2 * step + 1))
        return Difference{step, leader, rank};
  }
}

} // namespace

Status agreeOnSchedule(Rank &rank, const Shape &mesh, const std::vector<ScheduleEntry> &schedule) {
  std::string hashes;
  for (const ScheduleEntry &entry : schedule) {
    appendHash(hashes, entry.axes.empty() ? "" : listToString(mesh) + listToString(entry.axes));
    appendHash(hashes, entry.text);
  }
  SHARDROUTE_TRY_VALUE(all, rank.allGather("prepare", hashes));
  const std::optional<Difference> difference = firstDifference(all, mesh, schedule);
  if (!difference)
    return {};

  const auto [step, first, second] = *difference;
  const std::string mine = step < schedule.size() ? schedule[step].text : "nothing more";
  SHARDROUTE_TRY_VALUE(
      texts, rank.allGather("prepare", rank.rank() == first || rank.rank() == second ? mine : ""));
  if (step == 0) {
    const DifferingLine fact = firstDifferingLine(texts[first], texts[second]);
    auto stated = [](std::string_view line) { return line.empty() ? "nothing more" : line; };
    return invalidArgument("ranks ", first, " and ", second,
                           " prepare different executables: rank ", first, " has ",
                           stated(fact.first), ", but rank ", second, " has ", stated(fact.second));
  }
  return invalidArgument("ranks ", first, " and ", second,
                         " would not issue the same collectives: at step ", step, ", rank ", first,
                         " has ", texts[first], ", but rank ", second, " has ", texts[second]);
}

} // namespace shardroute::runtime
