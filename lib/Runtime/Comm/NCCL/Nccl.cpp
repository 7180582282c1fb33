#include "Comm/NCCL/Nccl.h"

#include "Device/CUDA/Stream.h"

#include <system_error>
#include <utility>

namespace shardroute::runtime::cuda {
namespace {

/// The first that can order the kernels of several communicators.
constexpr int oldestVersion = NCCL_VERSION(2, 26, 0);

/// A link within a node takes 12 MiB on each GPU for each channel, and NCCL would choose up to 32.
constexpr int mostChannels = 8;

std::string versionText(int code) {
  // Releases before 2.9 have two digits for their minor and patch numbers together.
  const int major = code < 10000 ? 1000 : 10000;
  return concat(code / major, ".", code % major / 100, ".", code % 100);
}

Status hasEnded() { return aborted("the NCCL communicator has been aborted"); }

} // namespace

Status checked(ncclResult_t code, const char *what) {
  if (code == ncclSuccess || code == ncclInProgress)
    return {};
  std::string detail = ncclGetLastError(nullptr);
  return aborted(what, " failed: ", ncclGetErrorString(code), detail.empty() ? "" : ": ", detail);
}

Status verifyNcclVersion() {
  int version = 0;
  SHARDROUTE_TRY(checked(ncclGetVersion(&version), "ncclGetVersion"));
  if (version >= oldestVersion)
    return {};
  return {StatusCode::Unavailable,
          concat("the CUDA backend needs NCCL ", versionText(oldestVersion),
                 " or later, but libnccl.so.2 is ", versionText(version),
                 "; upgrade what brought it: PyTorch, nvidia-nccl-cu", CUDART_VERSION / 1000,
                 " or the system's libnccl2")};
}

Result<bool> isReady(ncclComm_t comm) {
  ncclResult_t state = ncclSuccess;
  SHARDROUTE_TRY(checked(ncclCommGetAsyncError(comm, &state), "ncclCommGetAsyncError"));
  SHARDROUTE_TRY(checked(state, "NCCL"));
  return state == ncclSuccess;
}

Result<std::vector<std::unique_ptr<Nccl>>> Nccl::join(const ncclUniqueId &id, int size,
                                                      int firstRank, std::span<const int> gpus,
                                                      Timeout timeout) {
  std::vector<std::unique_ptr<Nccl>> members;
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 0;
  config.maxCTAs = mostChannels;
  SHARDROUTE_TRY(checked(ncclGroupStart(), "ncclGroupStart"));
  Status started;
  for (int local = 0; local < std::ssize(gpus) && started.ok(); ++local) {
    OnGpu current(gpus[local]);
    Nccl &member = *members.emplace_back(std::make_unique<Nccl>(firstRank + local, size));
    started = checked(ncclCommInitRankConfig(&member.handle_, size, id, firstRank + local, &config),
                      "ncclCommInitRankConfig");
  }
  Status ended = checked(ncclGroupEnd(), "ncclGroupEnd");
  SHARDROUTE_TRY(started);
  SHARDROUTE_TRY(ended);
  for (const std::unique_ptr<Nccl> &member : members)
    SHARDROUTE_TRY(
        pollUntil(forSetUp(timeout), "all ranks to join NCCL", [&] { return member->isReady(); }));
  return members;
}

Nccl::~Nccl() { abort(); }

Status Nccl::post(std::span<const Transfer> transfers, cudaStream_t stream) {
  auto postAll = [&]() -> Status {
    for (const auto &[isSend, peer, data, bytes] : transfers) {
      if (isSend)
        SHARDROUTE_TRY(
            checked(ncclSend(data, bytes, ncclUint8, peer, handle_, stream), "ncclSend"));
      else
        SHARDROUTE_TRY(
            checked(ncclRecv(const_cast<void *>(data), bytes, ncclUint8, peer, handle_, stream),
                    "ncclRecv"));
    }
    return {};
  };
  const std::scoped_lock lock(mutex_);
  if (!handle_)
    return hasEnded();
  SHARDROUTE_TRY(checked(ncclGroupStart(), "ncclGroupStart"));
  const Status posted = postAll();
  const ncclResult_t ended = ncclGroupEnd();
  SHARDROUTE_TRY(posted);
  return checked(ended, "ncclGroupEnd");
}

Result<bool> Nccl::isReady() const {
  const std::scoped_lock lock(mutex_);
  return handle_ ? cuda::isReady(handle_) : hasEnded();
}

void Nccl::destroy() {
  const std::scoped_lock lock(mutex_);
  if (handle_)
    ncclCommDestroy(std::exchange(handle_, nullptr));
}

// ncclCommAbort releases the kernels first, but then waits for every graph that refers to the
// communicator, and for a GPU that the kernels of another communicator may be holding up.
void Nccl::abort() {
  const std::scoped_lock lock(mutex_);
  ncclComm_t comm = std::exchange(handle_, nullptr);
  if (!comm)
    return;
  try {
    aborter_ = std::jthread([comm] { ncclCommAbort(comm); });
  } catch (const std::system_error &) {
    ncclCommAbort(comm);
  }
}

} // namespace shardroute::runtime::cuda
