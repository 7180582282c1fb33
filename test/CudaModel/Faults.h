// For tests that plant a fault, to show that the model catches it.
#pragma once

#include "CudaModel/Model/Model.h"

#include <gmock/gmock.h>

#include <functional>

namespace cudamodel {

/// Runs `plant` in a process of its own, which the model must end with `message`.
inline void expectFault(const char *message, const std::function<void()> &plant) {
  EXPECT_EXIT(plant(), testing::ExitedWithCode(faultExitCode), testing::HasSubstr(message));
}

/// A stream and some memory on one GPU, which becomes the current one.
struct Gpu {
  static constexpr int words = 64;

  explicit Gpu(int number = 0) {
    cudaSetDevice(number);
    cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
    cudaMalloc(&memory, words * sizeof(int));
  }

  cudaGraphExec_t capture(const std::function<void()> &issue) const {
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t executable = nullptr;
    cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal);
    issue();
    cudaStreamEndCapture(stream, &graph);
    cudaGraphInstantiate(&executable, graph, 0);
    cudaGraphDestroy(graph);
    return executable;
  }

  int firstWord() const {
    int word = 0;
    cudaMemcpyAsync(&word, memory, sizeof(word), cudaMemcpyDeviceToHost, stream);
    return word;
  }

  cudaStream_t stream = nullptr;
  int *memory = nullptr;
};

} // namespace cudamodel
