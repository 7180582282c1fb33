// Stream capture. A graph is a copy of the operations, with their addresses and sizes frozen.

#include "CudaModel/Model/Nccl.h"
#include "CudaModel/Model/Streams.h"

#include <algorithm>
#include <map>
#include <thread>
#include <utility>

// NOLINTNEXTLINE(readability-identifier-naming): CUDA's handle points to a struct of this name.
struct CUuserObject_st {
  std::shared_ptr<void> held;
};

namespace cudamodel {
namespace {

struct Capture {
  std::thread::id thread;
  cudaStreamCaptureMode mode;
};
using Captures = std::map<cudaStream_t, Capture>;

thread_local cudaStreamCaptureMode threadMode = cudaStreamCaptureModeGlobal;

/// Counts a graph as it comes (+1) or goes (-1).
void track(const CUgraph_st &graph, int change) {
  machine().liveResources += change;
  for (const Operation &operation : graph.operations)
    for (const Transfer &transfer : operation.transfers)
      transfer.comm->graphReferences += change;
}

} // namespace

void forbidDuringCapture(const ApiCall &call) {
  if (threadMode == cudaStreamCaptureModeRelaxed)
    return;
  for (const auto &[stream, capture] : immortal<Captures>()) {
    bool forbids = capture.thread == std::this_thread::get_id()
                       ? capture.mode != cudaStreamCaptureModeRelaxed
                       : capture.mode == cudaStreamCaptureModeGlobal &&
                             threadMode == cudaStreamCaptureModeGlobal;
    if (forbids)
      fault(call.name(), " while a stream is being captured");
  }
}

} // namespace cudamodel

using namespace cudamodel;

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode *mode) {
  std::swap(*mode, threadMode);
  return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
  ApiCall call(__func__);
  requireUncaptured(call, stream);
  stream->capture = new CUgraph_st{stream->gpu};
  immortal<Captures>()[stream] = {std::this_thread::get_id(), mode};
  return cudaSuccess;
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus *pCaptureStatus) {
  ApiCall call(__func__);
  requireUsable(call, stream);
  *pCaptureStatus = stream->capture ? cudaStreamCaptureStatusActive : cudaStreamCaptureStatusNone;
  return cudaSuccess;
}

cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, cudaStreamCaptureStatus *status,
                                     unsigned long long * /*id*/, cudaGraph_t *graph,
                                     const cudaGraphNode_t ** /*dependencies*/,
#if CUDART_VERSION >= 13000
                                     const cudaGraphEdgeData ** /*edges*/,
#endif
                                     size_t * /*count*/) {
  ApiCall call(__func__);
  requireUsable(call, stream);
  *status = stream->capture ? cudaStreamCaptureStatusActive : cudaStreamCaptureStatusNone;
  *graph = stream->capture;
  return cudaSuccess;
}

// Its destructor runs under the machine's lock, so one that calls CUDA, as it must not, hangs.
cudaError_t cudaUserObjectCreate(cudaUserObject_t *object, void *ptr, cudaHostFn_t destroy,
                                 unsigned initialRefcount, unsigned flags) {
  if (initialRefcount != 1 || flags != cudaUserObjectNoDestructorSync)
    fault("only a user object with one reference and no synchronous destructor is modelled");
  *object = new CUuserObject_st{{ptr, destroy}};
  return cudaSuccess;
}

cudaError_t cudaGraphRetainUserObject(cudaGraph_t graph, cudaUserObject_t object, unsigned count,
                                      unsigned flags) {
  ApiCall call(__func__);
  if (count != 1 || flags != cudaGraphUserObjectMove)
    fault("only moving a user object's one reference to a graph is modelled");
  graph->userObjects.push_back(std::move(object->held));
  delete object;
  return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *pGraph) {
  ApiCall call(__func__);
  requireUsable(call, stream);
  if (immortal<Captures>().erase(stream) == 0)
    fault("cudaStreamEndCapture on a stream that is not being captured");
  if (stream->capture->forks > 0)
    fault("cudaStreamEndCapture before a stream that was forked has been joined");
  *pGraph = std::exchange(stream->capture, nullptr);
  track(**pGraph, +1);
  return cudaSuccess;
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t *pGraphExec, cudaGraph_t graph,
                                 unsigned long long /*flags*/) {
  ApiCall call(__func__);
  call.forbidDuringRun();
  *pGraphExec = new CUgraphExec_st{*graph};
  track(**pGraphExec, +1);
  return cudaSuccess;
}

cudaError_t cudaGraphUpload(cudaGraphExec_t /*graphExec*/, cudaStream_t stream) {
  ApiCall call(__func__);
  call.forbidDuringRun();
  requireUncaptured(call, stream);
  return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t graphExec, cudaStream_t stream) {
  ApiCall call(__func__);
  requireUncaptured(call, stream);
  if (graphExec->gpu != stream->gpu)
    fault("a graph of GPU ", graphExec->gpu, " was launched on GPU ", stream->gpu);
  for (const Operation &operation : graphExec->operations)
    enqueue(call, stream, operation);
  if (!graphExec->userObjects.empty())
    enqueue(call, stream, {.userObjects = graphExec->userObjects});
  ++thisThread().launches.graphs;
  return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  ApiCall call(__func__);
  track(*graph, -1);
  delete graph;
  return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t graphExec) {
  ApiCall call(__func__);
  track(*graphExec, -1);
  delete graphExec;
  return cudaSuccess;
}
