// Events, as far as they order streams and can be polled. A captured fork is replayed in the order
// in which it was issued.

#include "CudaModel/Model/Streams.h"

// NOLINTNEXTLINE(readability-identifier-naming): CUDA's handle points to a struct of this name.
struct CUevent_st {
  /// Of the latest recording.
  std::shared_ptr<bool> reached;
  cudaStream_t stream = nullptr;
};

using namespace cudamodel;

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned /*flags*/) {
  ApiCall call(__func__);
  call.forbidDuringRun();
  *event = new CUevent_st;
  ++machine().liveResources;
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  ApiCall call(__func__);
  delete event;
  --machine().liveResources;
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  ApiCall call(__func__);
  requireUsable(call, stream);
  *event = {std::make_shared<bool>(false), stream};
  enqueue(call, stream, {[reached = event->reached](int) { *reached = true; }});
  return cudaSuccess;
}

// As with a stream, work is never found done by the first query.
cudaError_t cudaEventQuery(cudaEvent_t event) {
  ApiCall call(__func__);
  call.forbidDuringRun();
  if (!event->stream)
    fault("cudaEventQuery for an event that was never recorded");
  forbidDuringCapture(call);
  if (*event->reached)
    return cudaSuccess;
  runUntil(*event->reached);
  return cudaErrorNotReady;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
  ApiCall call(__func__);
  requireUsable(call, stream);
  if (!event->stream)
    fault("cudaStreamWaitEvent for an event that was never recorded");
  CUgraph_st *graph = event->stream->capture;
  if (!graph && stream->capture)
    fault("a stream that is being captured waits for work outside of its capture");
  if (!graph) {
    enqueue(call, stream, {.awaited = event->reached});
  } else if (stream->capture) {
    event->stream->capture = nullptr;
    --graph->forks;
  } else {
    stream->capture = graph;
    ++graph->forks;
  }
  return cudaSuccess;
}
