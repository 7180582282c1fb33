// A process for each rank, each bringing its own communicator and stream.
//
// NCCL refuses two ranks on one GPU. With fewer GPUs than ranks, each process therefore claims a
// host of its own, so that NCCL joins them over loopback sockets. That exercises matching, ordering
// and aborts, but neither NVLink nor peer-to-peer copies.

#include "Runtime/Conformance/Backend.h"
#include "shardroute/CUDA.h"

#include <pthread.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <set>

namespace shardroute::runtime {
namespace {

constexpr int processes = 5;

struct Shared {
  pthread_barrier_t barrier;
  ncclUniqueId id;
};
Shared *shared = nullptr;
int processNumber = 0;

void runRank(int ranks, const std::function<void(World &)> &body, const WorldOptions &options) {
  ncclComm_t comm = nullptr;
  cudaStream_t stream = nullptr;
  EXPECT_EQ(ncclCommInitRank(&comm, ranks, shared->id, processNumber), ncclSuccess);
  EXPECT_EQ(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), cudaSuccess);
  {
    World world = valueOf(makeCudaWorld(comm, stream, options));
    body(world);
    // A rank that returns early must look stalled, not gone.
    pthread_barrier_wait(&shared->barrier);
  }
  EXPECT_EQ(ncclCommDestroy(comm), ncclSuccess);
  EXPECT_EQ(cudaStreamDestroy(stream), cudaSuccess);
}

int runProcess() {
  int gpus = 0;
  if (cudaError_t code = cudaGetDeviceCount(&gpus); code != cudaSuccess) {
    if (processNumber == 0)
      std::printf("SKIPPED: no GPU: %s\n", cudaGetErrorString(code));
    std::fflush(stdout);
    pthread_barrier_wait(&shared->barrier);
    return skippedExitCode;
  }
  if (gpus < processes)
    setenv("NCCL_HOSTID", ("shardroute-test-" + std::to_string(processNumber)).c_str(), 1);
  setenv("NCCL_SOCKET_IFNAME", "lo", 1);
  setenv("NCCL_NET", "Socket", 1);
  cudaSetDevice(processNumber % gpus);
  return RUN_ALL_TESTS();
}

/// The first status that is not 0. The other processes would wait for that one, so they are ended.
int awaitAll(std::set<pid_t> children) {
  int outcome = 0;
  for (int status = 0; !children.empty() && children.erase(wait(&status));) {
    if (outcome != 0 || status == 0)
      continue;
    outcome = WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_FAILURE;
    for (pid_t child : children)
      kill(child, SIGKILL);
  }
  return outcome;
}

} // namespace

void onWorlds(int ranks, const std::function<void(World &)> &body, const WorldOptions &options) {
  if (processNumber == 0) {
    EXPECT_EQ(ncclGetUniqueId(&shared->id), ncclSuccess);
  }
  pthread_barrier_wait(&shared->barrier);
  if (processNumber < ranks)
    runRank(ranks, body, options);
  else
    pthread_barrier_wait(&shared->barrier);
}

void onDevices(const std::function<void(Device &)> &body) {
  onRanks(1, [&](Rank &rank) { body(rank.device()); });
}

} // namespace shardroute::runtime

int main(int argc, char **argv) {
  using namespace shardroute::runtime;
  void *page =
      mmap(nullptr, sizeof(Shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (page == MAP_FAILED) {
    std::perror("mmap");
    return EXIT_FAILURE;
  }
  shared = static_cast<Shared *>(page);
  pthread_barrierattr_t attributes;
  pthread_barrierattr_init(&attributes);
  pthread_barrierattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
  pthread_barrier_init(&shared->barrier, &attributes, processes);

  // Before any call to CUDA, which does not survive a fork.
  std::set<pid_t> children;
  for (; processNumber < processes; ++processNumber) {
    pid_t child = fork();
    if (child == 0) {
      GTEST_FLAG_SET(brief, processNumber != 0);
      // After a failure, the processes may no longer meet at the same barriers.
      GTEST_FLAG_SET(fail_fast, true);
      testing::InitGoogleTest(&argc, argv);
      return runProcess();
    }
    if (child < 0) {
      std::perror("fork");
      for (pid_t started : children)
        kill(started, SIGKILL);
      return EXIT_FAILURE;
    }
    children.insert(child);
  }
  return awaitAll(children);
}
