#pragma once

#include "Runtime/Conformance/Backend.h"
#include "shardroute/CUDA.h"

namespace shardroute::runtime {

/// What `issue` puts on a world's stream.
class CallersGraph {
public:
  CallersGraph(World &world, const std::function<void()> &issue)
      : stream(valueOf(cudaStreamOf(world))) {
    EXPECT_EQ(cudaSetDevice(world.device().device_id), cudaSuccess);
    EXPECT_EQ(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal), cudaSuccess);
    issue();
    cudaGraph_t graph = nullptr;
    EXPECT_EQ(cudaStreamEndCapture(stream, &graph), cudaSuccess);
    EXPECT_EQ(cudaGraphInstantiate(&executable, graph, 0), cudaSuccess);
    EXPECT_EQ(cudaGraphDestroy(graph), cudaSuccess);
  }
  CallersGraph(const CallersGraph &) = delete;
  CallersGraph &operator=(const CallersGraph &) = delete;
  ~CallersGraph() { cudaGraphExecDestroy(executable); }

  void launch() { launchOn(stream); }
  void launchOn(cudaStream_t other) { EXPECT_EQ(cudaGraphLaunch(executable, other), cudaSuccess); }

private:
  cudaStream_t stream;
  cudaGraphExec_t executable = nullptr;
};

} // namespace shardroute::runtime
