// table[index] and its adjoint as one writes them by hand over MPI: counts by MPI_Alltoall, then
// the remote ids and their rows by MPI_Alltoallv. Own rows stay home, and no call allocates. Shards
// are equal, and positions are not checked.

#include "Harness.h"
#include "Rows.h"

#include <mpi.h>

#include <numeric>

using namespace peers;

namespace {

/// How many ids go to each rank, or come from it.
struct Splits {
  explicit Splits(int ranks) : counts(ranks), offsets(ranks + 1) {}
  void sumUp() { std::partial_sum(counts.begin(), counts.end(), offsets.begin() + 1); }
  size_t total() const { return offsets.back(); }

  std::vector<int> counts, offsets;
};

void exchange(const void *send, const Splits &sent, void *receive, const Splits &received,
              MPI_Datatype type) {
  MPI_Alltoallv(send, sent.counts.data(), sent.offsets.data(), type, receive,
                received.counts.data(), received.offsets.data(), type, MPI_COMM_WORLD);
}

/// Remote rows have their place behind the shard, so one loop serves own and remote rows alike.
class Lookup {
public:
  Lookup(const Job &job, int rank, int ranks)
      : rank(rank), ids(job.load<int64_t>("index", rank, ranks)),
        extended(job.load<Row>("table", rank, ranks, ids.size())),
        block(extended.size() - ids.size()), outgoing(ranks), incoming(ranks), next(ranks),
        places(allocate<uint32_t>(ids.size())), remote(allocate<uint32_t>(ids.size())),
        asked(allocate<uint32_t>(ids.size())),
        requests(allocate<uint32_t>((ranks - 1) * ids.size())),
        atOwner(allocate<Row>(requests.size())), sums(allocate<Row>(extended.size())),
        result(allocate<Row>(ids.size())) {
    MPI_Type_contiguous(ROW_WIDTH, MPI_FLOAT, &rowType);
    MPI_Type_commit(&rowType);
  }

  void route() {
    // Whether a row is remote cannot be predicted, so this loop has no branch.
    uint32_t first = rank * block, remoteCount = 0;
    for (uint32_t step = 0; step < ids.size(); ++step) {
      uint32_t place = static_cast<uint32_t>(ids[step]) - first;
      places[step] = place;
      remote[remoteCount] = step;
      remoteCount += place >= block;
    }
    std::ranges::fill(outgoing.counts, 0);
    for (uint32_t step : remote.first(remoteCount))
      ++outgoing.counts[static_cast<uint32_t>(ids[step]) / block];
    MPI_Alltoall(outgoing.counts.data(), 1, MPI_INT, incoming.counts.data(), 1, MPI_INT,
                 MPI_COMM_WORLD);
    outgoing.sumUp();
    incoming.sumUp();

    std::copy_n(outgoing.offsets.begin(), next.size(), next.begin());
    for (uint32_t step : remote.first(remoteCount)) {
      auto id = static_cast<uint32_t>(ids[step]);
      uint32_t slot = next[id / block]++;
      asked[slot] = id % block;
      places[step] = block + slot;
    }
    exchange(asked.data(), outgoing, requests.data(), incoming, MPI_UINT32_T);
  }

  template <typename TakeRows>
  void gather(TakeRows takeRows) {
    takeRows(extended.data(), requests.first(incoming.total()), atOwner.data());
    exchange(atOwner.data(), incoming, &extended[block], outgoing, rowType);
    takeRows(extended.data(), places, result.data());
  }

  /// Uses the last route, as a backward pass would.
  void adjoint(std::span<Row> gradient) {
    std::memset(sums.data(), 0, (block + outgoing.total()) * sizeof(Row));
    addRows(sums.data(), places, gradient.data());
    exchange(&sums[block], outgoing, atOwner.data(), incoming, rowType);
    addRows(sums.data(), requests.first(incoming.total()), atOwner.data());
  }

  std::span<Row> gathered() const { return result; }
  std::span<Row> summed() const { return sums.first(block); }

private:
  int rank;
  std::span<int64_t> ids;
  std::span<Row> extended;
  uint32_t block;
  Splits outgoing, incoming;
  std::vector<uint32_t> next;
  /// For each id its row of `extended`; which ids are remote; and those as rows of their owners,
  /// before and after the exchange.
  std::span<uint32_t> places, remote, asked, requests;
  std::span<Row> atOwner, sums, result;
  MPI_Datatype rowType = MPI_DATATYPE_NULL;
};

void timeSteps(const Job &job, int rank, int ranks) {
  auto timeStep = [&](const std::string &step, const std::string &variant, std::span<Row> result,
                      auto call) {
    std::vector<double> times = timeCalls(
        job, result, job.load<Row>(step, rank, ranks), [] { MPI_Barrier(MPI_COMM_WORLD); }, call);
    MPI_Allreduce(MPI_IN_PLACE, times.data(), job.calls, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    if (rank == 0)
      printMedian(step + " mpi " + variant, times);
  };
  Lookup lookup(job, rank, ranks);
  auto timeGather = [&](const std::string &variant, auto takeRows) {
    timeStep("gather", variant, lookup.gathered(), [&] {
      if (!job.invariant)
        lookup.route();
      lookup.gather(takeRows);
    });
  };
  lookup.route();
  timeGather("memcpy", copyRows<uint32_t>);
  if (wholeLines)
    timeGather("streaming", streamRows<uint32_t>);
  std::span<Row> gradient = job.load<Row>("gradient", rank, ranks);
  timeStep("adjoint", "plain", lookup.summed(), [&] { lookup.adjoint(gradient); });
}

} // namespace

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  int rank = 0, ranks = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  timeSteps(Job::fromArguments(argc, argv), rank, ranks);
  MPI_Finalize();
}
