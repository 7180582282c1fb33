// Faults against NCCL's rules. Each is one mistake in an exchange between two ranks.

#include "CudaModel/Faults.h"

#include <thread>

namespace cudamodel {
namespace {

struct Rank : Gpu {
  using Gpu::Gpu;

  ncclResult_t send(int peer, size_t count = 4, ncclDataType_t type = ncclUint8) const {
    return ncclSend(memory + 1, count, type, peer, comm, stream);
  }
  ncclResult_t receive(int peer, size_t count = 4) const {
    return ncclRecv(memory, count, ncclUint8, peer, comm, stream);
  }
  ncclResult_t swapWith(int peer) const {
    ncclGroupStart();
    send(peer);
    receive(peer);
    return ncclGroupEnd();
  }
  ncclResult_t poll() const {
    ncclResult_t state = ncclSuccess;
    ncclCommGetAsyncError(comm, &state);
    return state;
  }

  ncclComm_t comm = nullptr;
};

/// Two ranks that one thread drives.
struct Pair {
  explicit Pair(bool blocking = true, int secondGpu = 1) : b(secondGpu) {
    ncclUniqueId id;
    ncclGetUniqueId(&id);
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = blocking;
    ncclGroupStart();
    ncclCommInitRankConfig(&b.comm, 2, id, 1, &config);
    cudaSetDevice(0);
    ncclCommInitRankConfig(&a.comm, 2, id, 0, &config);
    ncclGroupEnd();
    EXPECT_EQ(a.poll(), ncclSuccess);
    EXPECT_EQ(b.poll(), ncclSuccess);
  }

  void swap() const {
    a.swapWith(1);
    b.swapWith(0);
    synchronize();
  }
  void synchronize() const {
    cudaStreamSynchronize(a.stream);
    cudaStreamSynchronize(b.stream);
  }

  Rank a{0}, b;
};

/// A rank's part of a swap, as a graph.
cudaGraphExec_t captureSwap(const Rank &rank, int peer) {
  return rank.capture([&] { rank.swapWith(peer); });
}

void expectPairFault(const char *message, const std::function<void(Pair &)> &plant,
                     bool blocking = true) {
  expectFault(message, [&] {
    WithSettings impatient({.patience = std::chrono::milliseconds(100)});
    Pair pair(blocking);
    plant(pair);
    pair.synchronize();
  });
}

TEST(Nccl, WithoutAMistakeDataArrivesEagerlyAndByReplay) {
  Pair pair;
  cudaMemsetAsync(pair.a.memory + 1, 1, 4, pair.a.stream);
  pair.swap();
  EXPECT_EQ(pair.b.firstWord(), 0x01010101);

  cudaGraphExec_t first = captureSwap(pair.a, 1), second = captureSwap(pair.b, 0);
  cudaMemsetAsync(pair.a.memory + 1, 2, 4, pair.a.stream);
  cudaGraphLaunch(first, pair.a.stream);
  cudaGraphLaunch(second, pair.b.stream);
  EXPECT_EQ(pair.b.firstWord(), 0x02020202);
  cudaGraphExecDestroy(first);
  cudaGraphExecDestroy(second);
}

TEST(Nccl, AMismatchOfCountOrTypeIsCaught) {
  expectPairFault("rank 0 sends 3 elements of type 1, but rank 1 receives 4", [](Pair &pair) {
    pair.a.send(1, 3);
    pair.b.receive(0);
  });
  expectPairFault("sends 4 elements of type 0, but rank 1 receives 4 of type 1", [](Pair &pair) {
    pair.a.send(1, 4, ncclInt8);
    pair.b.receive(0);
  });
}

TEST(Nccl, UngroupedSendsDeadlock) {
  expectPairFault("deadlock", [](Pair &pair) {
    pair.a.send(1);
    pair.a.receive(1);
    pair.b.send(0);
    pair.b.receive(0);
  });
}

TEST(Nccl, CommunicatorsUsedInDifferentOrdersDeadlock) {
  expectPairFault("deadlock", [](Pair &pair) {
    Rank a = pair.a, b = pair.b;
    ncclGroupStart();
    ncclCommSplit(pair.a.comm, 0, 0, &a.comm, nullptr);
    ncclCommSplit(pair.b.comm, 0, 0, &b.comm, nullptr);
    ncclGroupEnd();
    pair.a.swapWith(1);
    a.swapWith(1);
    b.swapWith(0);
    pair.b.swapWith(0);
  });
}

/// The same ranks on another communicator and other streams.
std::pair<Rank, Rank> secondCommunicator(const Pair &pair) {
  Rank a(0), b(1);
  ncclGroupStart();
  ncclCommSplit(pair.a.comm, 0, 0, &a.comm, nullptr);
  ncclCommSplit(pair.b.comm, 0, 0, &b.comm, nullptr);
  ncclGroupEnd();
  return {a, b};
}

TEST(Nccl, CommunicatorsThatNothingOrdersAreCaught) {
  expectPairFault("two communicators have kernels on GPU 0 that nothing orders", [](Pair &pair) {
    auto [a, b] = secondCommunicator(pair);
    a.swapWith(1);
    b.swapWith(0);
    pair.swap();
  });
}

TEST(Nccl, AnAbortThatASplitSharesWithItsParentIsCaught) {
  expectFault("shares its abort flag with one that was aborted", [] {
    ncclUniqueId id;
    ncclGetUniqueId(&id);
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.splitShare = 1;
    Rank parent;
    ncclComm_t part = nullptr;
    ncclCommInitRankConfig(&parent.comm, 1, id, 0, &config);
    ncclCommSplit(parent.comm, 0, 0, &part, nullptr);
    ncclCommAbort(part);
    parent.swapWith(0);
  });
}

TEST(Nccl, AllocatingOrFreeingWhileAPeersKernelWaitsHangs) {
  expectPairFault("cudaMalloc hangs", [](Pair &pair) {
    pair.b.swapWith(0);
    cudaMalloc(&pair.a.memory, 4);
  });
  expectPairFault("cudaFree hangs", [](Pair &pair) {
    pair.b.swapWith(0);
    cudaFree(pair.a.memory);
  });
}

TEST(Nccl, ADestroyWithoutTheOtherRanksOfTheNodeHangs) {
  expectPairFault("ncclCommDestroy hangs, waiting for the other ranks of the node", [](Pair &pair) {
    WithSettings machine({.ranksAreProcesses = true, .patience = std::chrono::milliseconds(100)});
    ncclCommDestroy(pair.a.comm);
  });
}

TEST(Nccl, AnEmptySendWithoutItsReceiveHangs) {
  expectPairFault("hangs, waiting for a stream", [](Pair &pair) { pair.a.send(1, 0); });
}

TEST(Nccl, ASelfSendWithoutItsReceiveIsCaught) {
  expectPairFault("needs its receive in the same group", [](Pair &pair) { pair.a.send(0); });
}

TEST(Nccl, BadBuffersAreCaught) {
  expectPairFault("a receive overlaps another buffer", [](Pair &pair) {
    ncclGroupStart();
    pair.a.send(1);
    pair.a.receive(1, 5);
    ncclGroupEnd();
  });
  expectPairFault("ncclSend uses 256 bytes at offset 4", [](Pair &pair) {
    pair.a.send(1, 256);
    pair.b.receive(0, 256);
  });
  expectPairFault("ncclRecv on GPU 1 uses memory of GPU 0", [](Pair &pair) {
    pair.b.memory = pair.a.memory;
    pair.swap();
  });
}

TEST(Nccl, WorkBehindAGroupInProgressIsCaught) {
  auto kernelTooEarly = [](Pair &pair) {
    if (pair.a.swapWith(1) == ncclInProgress)
      cudaMemsetAsync(pair.a.memory, 0, 4, pair.a.stream);
  };
  auto polledOnlyOnce = [](Pair &pair) {
    pair.a.swapWith(1);
    pair.a.poll();
    pair.a.swapWith(1);
  };
  expectPairFault("NCCL group is still in progress", kernelTooEarly, /*blocking=*/false);
  expectPairFault("last call is still in progress", polledOnlyOnce, /*blocking=*/false);
}

TEST(Nccl, TwoThreadsInOneCommunicatorAreCaught) {
  expectPairFault("ncclCommAbort on a communicator that another thread is using", [](Pair &pair) {
    ncclGroupStart();
    pair.a.send(1);
    std::jthread watchdog([&] { ncclCommAbort(pair.a.comm); });
  });
}

TEST(Nccl, TwoRanksOnOneGpuAreCaught) {
  expectFault("ranks 1 and 0 are both on GPU 0", [] { Pair pair(true, 0); });
}

TEST(Nccl, UngroupedCallsForSeveralRanksHang) {
  expectPairFault("ncclCommSplit hangs, waiting for the other ranks", [](Pair &pair) {
    ncclComm_t part = nullptr;
    ncclCommSplit(pair.a.comm, 0, 0, &part, nullptr);
  });
}

TEST(Nccl, ASplitOrADestroyWithTransfersOutstandingIsCaught) {
  expectPairFault("ncclCommSplit on a communicator with outstanding transfers", [](Pair &pair) {
    pair.a.send(1);
    ncclComm_t part = nullptr;
    ncclCommSplit(pair.a.comm, 0, 0, &part, nullptr);
  });
  expectPairFault("ncclCommDestroy on a communicator with outstanding transfers", [](Pair &pair) {
    pair.a.send(1);
    ncclCommDestroy(pair.a.comm);
  });
}

TEST(Nccl, TransfersOnTwoStreamsWithoutAnOrderAreCaught) {
  expectPairFault("nothing orders them", [](Pair &pair) {
    pair.a.send(1);
    cudaStreamCreateWithFlags(&pair.a.stream, cudaStreamNonBlocking);
    pair.a.send(1);
  });
}

TEST(Nccl, UseAfterAnAbortOrAnErrorIsCaught) {
  expectPairFault("null, destroyed or aborted", [](Pair &pair) {
    ncclCommAbort(pair.a.comm);
    pair.a.poll();
  });
  expectPairFault("has failed, and so must be aborted", [](Pair &pair) {
    breakLinks(0, ncclRemoteError);
    ncclCommDestroy(pair.a.comm);
  });
}

TEST(NcclGraphs, ALinkThatIsNewUnderCaptureIsCaught) {
  expectPairFault("first used under capture", [](Pair &pair) { captureSwap(pair.a, 1); });
}

TEST(NcclGraphs, ARankThatCapturesAloneIsCaught) {
  expectPairFault("must both run eagerly, or both replay the same capture", [](Pair &pair) {
    pair.swap();
    cudaGraphLaunch(captureSwap(pair.a, 1), pair.a.stream);
    pair.b.swapWith(0);
  });
}

TEST(NcclGraphs, ARankThatCapturesAgainIsCaught) {
  expectPairFault("must both run eagerly, or both replay the same capture", [](Pair &pair) {
    pair.swap();
    captureSwap(pair.a, 1);
    cudaGraphLaunch(captureSwap(pair.a, 1), pair.a.stream);
    cudaGraphLaunch(captureSwap(pair.b, 0), pair.b.stream);
  });
}

TEST(NcclGraphs, AGraphThatOutlivesItsCommunicatorIsCaught) {
  auto endWith = [](ncclResult_t (*end)(ncclComm_t)) {
    return [=](Pair &pair) {
      pair.swap();
      captureSwap(pair.a, 1);
      end(pair.a.comm);
    };
  };
  expectPairFault("a graph still refers to the communicator", endWith(ncclCommDestroy));
  expectPairFault("ncclCommAbort hangs, waiting for the graphs", endWith(ncclCommAbort));
}

} // namespace
} // namespace cudamodel
