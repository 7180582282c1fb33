// What memory allows a gather on two cores: each of two threads copies half of the requested rows
// out of one whole table, and neither routes nor checks anything.

#include "Harness.h"
#include "Rows.h"

#include <atomic>
#include <thread>

using namespace peers;

namespace {

constexpr int threads = 2;

template <typename Position>
void timeVariants(const Job &job, std::span<Position> index) {
  std::span<Row> table = job.load<Row>("table"), wanted = job.load<Row>("gather");
  std::span<Row> result = allocate<Row>(index.size());

  auto timeVariant = [&](const std::string &name, auto takeRows) {
    std::atomic<int> arrivals = 0;
    auto timeThread = [&](size_t thread) {
      // It spins, since waking a thread takes longer than the shortest gather.
      auto barrier = [&] {
        int complete = (arrivals++ / threads + 1) * threads;
        while (arrivals < complete) {
        }
      };
      size_t count = index.size() / threads, first = thread * count;
      return timeCalls(
          job, result.subspan(first, count), wanted.subspan(first, count), barrier,
          [&] { takeRows(table.data(), index.subspan(first, count), &result[first]); });
    };
    std::vector<double> second;
    std::thread helper([&] { second = timeThread(1); });
    std::vector<double> slowest = timeThread(0);
    helper.join();
    for (size_t call = 0; call < slowest.size(); ++call)
      slowest[call] = std::max(slowest[call], second[call]);
    printMedian("gather limit " + name, slowest);
  };
  timeVariant("memcpy", copyRows<Position>);
  if (wholeLines)
    timeVariant("streaming", streamRows<Position>);
}

} // namespace

int main(int argc, char **argv) {
  Job job = Job::fromArguments(argc, argv);
  std::span<int64_t> index = job.load<int64_t>("index");
  if (!job.invariant) {
    timeVariants(job, index);
    return 0;
  }
  // An index that never changes can be narrowed beforehand.
  std::span<uint32_t> narrow = allocate<uint32_t>(index.size());
  std::ranges::copy(index, narrow.begin());
  timeVariants(job, narrow);
}
