#include "Routing/CostModel.h"

#include "shardroute/Transforms/Passes.h"

#include <array>

namespace shardroute {

Cost Cost::operator+(const Cost &other) const {
  return {collectives + other.collectives,
          bytesReceived + other.bytesReceived,
          bytesRead + other.bytesRead,
          bytesCopied + other.bytesCopied,
          steps + other.steps,
          workspace + other.workspace,
          plannedWorkspace + other.plannedWorkspace,
          launches + other.launches,
          visits + other.visits,
          networkBytes + other.networkBytes,
          networkMessages + other.networkMessages};
}

double CostModel::microseconds(const Cost &cost) const {
  // Each GPU has a link of 200 Gb/s to other nodes, and a few CPU ranks share half of that.
  const bool isGpu = device == kDLCUDA;
  const double networkBytesPerUs = isGpu ? 25e3 : 3e3;
  constexpr double launchUs = 3, visitUs = 24, messageUs = 2;
  return (isGpu ? cost.launches * launchUs + cost.visits * visitUs : 0) +
         cost.networkBytes / networkBytesPerUs + cost.networkMessages * messageUs +
         cost.collectives * collectiveUs +
         (cost.bytesReceived - cost.networkBytes) / exchangeBytesPerUs +
         (cost.bytesRead + cost.bytesCopied) / memoryBytesPerUs + cost.steps / stepsPerUs;
}

llvm::ArrayRef<CostModel> costModels() {
  using runtime::Sharing;
  // Round figures, since only their ratios decide. Those within a node are of a server's core; the
  // network's are of 100 Gb/s shared by a few ranks, and the GPU's of an A100's data sheet.
  static constexpr std::array all = std::to_array<CostModel>({
      {"threads", kDLCPU, Sharing::Everything, true, 0.5, 15e3, 15e3, 300},
      {"mpi-shared", kDLCPU, Sharing::Allocated, true, 1.5, 10e3, 15e3, 300},
      {"mpi-node", kDLCPU, Sharing::Allocated, false, 1.5, 10e3, 15e3, 300},
      {"mpi", kDLCPU, Sharing::None, false, 5, 3e3, 15e3, 300},
      {"cuda", kDLCUDA, Sharing::None, false, 25, 100e3, 750e3, 10e3, true},
      {"cuda-nccl", kDLCUDA, Sharing::None, false, 25, 100e3, 750e3, 10e3},
  });
  return all;
}

int64_t defaultRanksPerNode(DLDeviceType device) {
  return device == kDLCUDA ? 8 : runtime::oneNode;
}

const char *backendOption(DLDeviceType device, runtime::Sharing sharing, bool sharedTensors,
                          bool hasWindows) {
  for (const CostModel &backend : costModels())
    if (backend.device == device && backend.sharing == sharing &&
        backend.hasWindows == hasWindows &&
        (sharing != runtime::Sharing::Allocated || backend.sharesTensors == sharedTensors))
      return backend.name;
  llvm::reportFatalInternalError("costModels() needs a row for each kind of world");
}

} // namespace shardroute
