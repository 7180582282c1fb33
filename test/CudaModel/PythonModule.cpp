// shardroute._cuda on the model, with the few functions of CUDA that a framework would bring.
// Memory is the host's, so that CPU tensors can stand for CUDA tensors.

#include "CudaModel/Model/Model.h"
#include "Device/CUDA/Stream.h"
#include "Handles.h"

#include <nanobind/ndarray.h>

#include <bit>
#include <cstring>
#include <vector>

namespace shardroute::python {
namespace {

template <typename Handle>
Handle handleOf(uintptr_t address) {
  return std::bit_cast<Handle>(address);
}

nb::ndarray<nb::array_api> onGpu(nb::handle owner, int gpu) {
  const auto array = nb::cast<nb::ndarray<>>(owner);
  const std::vector<size_t> shape(array.shape_ptr(), array.shape_ptr() + array.ndim());
  return {array.data(),
          shape.size(),
          shape.data(),
          owner,
          array.stride_ptr(),
          array.dtype(),
          nb::device::cuda::value,
          gpu};
}

void bindMemory(nb::module_ &module) {
  module.def("on_gpu", onGpu, nb::rv_policy::reference);
  // For the double of PyTorch's allocator, which works under capture.
  module.def("allocate", [](size_t bytes, uintptr_t stream) {
    const runtime::cuda::OutsideCapture relaxed;
    void *memory = nullptr;
    cudaMallocAsync(&memory, bytes, handleOf<cudaStream_t>(stream));
    return std::bit_cast<uintptr_t>(memory);
  });
  module.def("free", [](uintptr_t memory, uintptr_t stream) {
    const runtime::cuda::OutsideCapture relaxed;
    cudaFreeAsync(handleOf<void *>(memory), handleOf<cudaStream_t>(stream));
    cudaStreamSynchronize(handleOf<cudaStream_t>(stream));
  });
}

void bindStreams(nb::module_ &module) {
  module.def("make_stream", [](int gpu) {
    cudaStream_t stream = nullptr;
    cudaSetDevice(gpu);
    cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
    return std::bit_cast<uintptr_t>(stream);
  });
  const nb::call_guard<nb::gil_scoped_release> released;
  module.def(
      "synchronize_stream",
      [](uintptr_t stream) { cudaStreamSynchronize(handleOf<cudaStream_t>(stream)); }, released);
  module.def("synchronize_gpu", [] { cudaDeviceSynchronize(); }, released);
}

void bindGraphs(nb::module_ &module) {
  module.def("begin_capture", [](uintptr_t stream) {
    cudaStreamBeginCapture(handleOf<cudaStream_t>(stream), cudaStreamCaptureModeThreadLocal);
  });
  module.def("end_capture", [](uintptr_t stream) {
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t executable = nullptr;
    cudaStreamEndCapture(handleOf<cudaStream_t>(stream), &graph);
    cudaGraphInstantiate(&executable, graph, 0);
    cudaGraphDestroy(graph);
    return std::bit_cast<uintptr_t>(executable);
  });
  module.def("replay", [](uintptr_t graph, uintptr_t stream) {
    cudaGraphLaunch(handleOf<cudaGraphExec_t>(graph), handleOf<cudaStream_t>(stream));
  });
  module.def("destroy_graph",
             [](uintptr_t graph) { cudaGraphExecDestroy(handleOf<cudaGraphExec_t>(graph)); });
}

/// A communicator of the framework's own.
void bindNccl(nb::module_ &module) {
  module.def("nccl_id", [] {
    ncclUniqueId id;
    ncclGetUniqueId(&id);
    return nb::bytes(id.internal, sizeof(id));
  });
  module.def("nccl_join", [](const nb::bytes &given, int rank, int size) {
    ncclUniqueId id;
    std::memcpy(&id, given.data(), sizeof(id));
    const nb::gil_scoped_release released;
    ncclComm_t comm = nullptr;
    ncclCommInitRankConfig(&comm, size, id, rank, nullptr);
    return std::bit_cast<uintptr_t>(comm);
  });
  module.def("nccl_broadcast", [](uintptr_t comm, uintptr_t data, size_t bytes, uintptr_t stream) {
    ncclBroadcast(handleOf<void *>(data), handleOf<void *>(data), bytes, ncclUint8, 0,
                  handleOf<ncclComm_t>(comm), handleOf<cudaStream_t>(stream));
  });
}

} // namespace
} // namespace shardroute::python

// NOLINTNEXTLINE(misc-use-anonymous-namespace, performance-unnecessary-value-param): the macro's.
NB_MODULE(cuda_model, module) {
  using namespace shardroute::python;
  [[maybe_unused]] static const auto *const machine = new cudamodel::WithSettings(
      {.ranksAreProcesses = true, .sharesHostMemory = true, .patience = std::chrono::seconds(30)});
  bindCudaWorlds(module);
  bindMemory(module);
  bindStreams(module);
  bindGraphs(module);
  bindNccl(module);
}
