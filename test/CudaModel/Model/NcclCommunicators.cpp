// Making, splitting, polling and ending NCCL communicators.

#include "CudaModel/Model/Nccl.h"

#include <unistd.h>

#include <algorithm>
#include <cstring>

namespace cudamodel {
namespace {

struct UniqueId {
  pid_t process;
  size_t clique;
};

/// What one rank asked of a split, and what it gets once all have asked.
struct SplitRequest {
  int color, key, rank;
  bool blocking;
  ncclComm_t part = nullptr;
};

struct Registry {
  std::deque<Clique> cliques;
  std::deque<ncclComm> comms;
  /// By the parent and the number of its split.
  std::map<std::pair<Clique *, int64_t>, std::vector<SplitRequest>> splits;
};
Registry &registry() { return immortal<Registry>(); }

ncclComm_t addMember(Clique &clique, int rank, int gpu, bool blocking) {
  ++machine().liveResources;
  return clique.members[rank] =
             &registry().comms.emplace_back(ncclComm{&clique, rank, gpu, blocking});
}

bool isBlocking(const ncclConfig_t *config, bool otherwise) {
  return config && config->blocking != NCCL_CONFIG_UNDEF_INT ? config->blocking != 0 : otherwise;
}

void makeParts(const Clique &parent, std::vector<SplitRequest> &requests) {
  std::ranges::sort(requests, {}, [](const SplitRequest &request) {
    return std::tuple(request.color, request.key, request.rank);
  });
  std::map<int, Clique *> parts;
  for (SplitRequest &request : requests) {
    if (request.color == NCCL_SPLIT_NOCOLOR)
      continue;
    Clique *&part = parts[request.color];
    if (!part)
      part = &registry().cliques.emplace_back();
    auto rank = static_cast<int>(part->members.size());
    part->members.emplace_back();
    const ncclComm &origin = *parent.members[request.rank];
    request.part = addMember(*part, rank, origin.gpu, request.blocking);
    if (origin.sharesWithParts)
      request.part->isAborted = origin.isAborted;
  }
}

void requireLive(const ApiCall &call, ncclComm_t comm) {
  if (!comm || comm->ended)
    fault(call.name(), " on a communicator that is null, destroyed or aborted");
  if (comm->groupThread && comm->groupThread != std::this_thread::get_id())
    fault(call.name(), " on a communicator that another thread is using");
}

void forEachLink(int gpu, const std::function<void(const ncclComm &, int peer)> &visit) {
  for (const ncclComm &comm : registry().comms)
    if (comm.gpu == gpu && !comm.ended)
      for (const auto &[link, captures] : comm.links)
        if (link.first != comm.rank)
          visit(comm, link.first);
}

void end(ncclComm_t comm) {
  comm->ended = true;
  --machine().liveResources;
}

} // namespace

void requireIdle(const ApiCall &call, ncclComm_t comm) {
  requireLive(call, comm);
  if (*comm->isAborted)
    fault(call.name(), " on a communicator that shares its abort flag with one that was aborted");
  if (comm->completion)
    fault(call.name(), " on a communicator whose last call is still in progress; poll it first");
}

std::set<int> gpusWithPeerAccess(int gpu) {
  std::set<int> gpus;
  for (const ncclComm &comm : registry().comms)
    if (comm.gpu == gpu && !comm.ended)
      for (ncclComm_t member : comm.clique->members)
        if (member && member->gpu != gpu)
          gpus.insert(member->gpu);
  return gpus;
}

std::set<int> linkedPeers(int gpu) {
  ApiCall call(__func__);
  std::set<int> peers;
  forEachLink(gpu, [&](const ncclComm &, int peer) { peers.insert(peer); });
  return peers;
}

int64_t linkBytes(int gpu) {
  ApiCall call(__func__);
  constexpr int64_t bytesEachWay = int64_t{6} << 20;
  int64_t bytes = 0;
  forEachLink(gpu, [&](const ncclComm &comm, int) { bytes += comm.channels * bytesEachWay; });
  return bytes;
}

void breakLinks(int gpu, ncclResult_t error) {
  ApiCall call(__func__);
  for (ncclComm &comm : registry().comms)
    if (comm.gpu == gpu && !comm.ended)
      comm.asyncError = error;
}

} // namespace cudamodel

using namespace cudamodel;

ncclResult_t ncclGetVersion(int *version) {
  ApiCall call(__func__);
  *version = machine().settings.ncclVersion;
  return ncclSuccess;
}

ncclResult_t ncclGetUniqueId(ncclUniqueId *uniqueId) {
  ApiCall call(__func__);
  UniqueId id{getpid(), registry().cliques.size()};
  registry().cliques.emplace_back();
  *uniqueId = {};
  std::memcpy(uniqueId->internal, &id, sizeof(id));
  return ncclSuccess;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t *comm, int nranks, ncclUniqueId commId, int rank,
                                    ncclConfig_t *config) {
  ApiCall call(__func__);
  call.forbidDuringRun();
  UniqueId id{};
  std::memcpy(&id, commId.internal, sizeof(id));
  if (id.process != getpid())
    fault("ranks in several processes are not modelled");
  Clique &clique = registry().cliques[id.clique];
  if (clique.members.empty())
    clique.members.resize(nranks);
  if (std::ssize(clique.members) != nranks || rank < 0 || rank >= nranks || clique.members[rank])
    fault("rank ", rank, " of ", nranks, " has no place in a communicator of ",
          clique.members.size());
  for (ncclComm_t member : clique.members)
    if (member && member->gpu == thisThread().gpu)
      fault("ranks ", member->rank, " and ", rank, " are both on GPU ", member->gpu);

  *comm = addMember(clique, rank, thisThread().gpu, isBlocking(config, true));
  if (config && config->maxCTAs != NCCL_CONFIG_UNDEF_INT)
    (*comm)->channels = std::min((*comm)->channels, config->maxCTAs);
  (*comm)->sharesWithParts = config && config->splitShare == 1;
  return finishCall(call, *comm,
                    [&clique] { return !std::ranges::count(clique.members, nullptr); });
}

ncclResult_t ncclCommSplit(ncclComm_t comm, int color, int key, ncclComm_t *newcomm,
                           ncclConfig_t *config) {
  ApiCall call(__func__);
  call.forbidDuringRun();
  requireIdle(call, comm);
  if (color < 0 && color != NCCL_SPLIT_NOCOLOR)
    return ncclInvalidArgument;
  if (!comm->outstanding.empty())
    fault("ncclCommSplit on a communicator with outstanding transfers");
  std::vector<SplitRequest> &requests = registry().splits[{comm->clique, comm->splits++}];
  requests.push_back({color, key, comm->rank, isBlocking(config, comm->blocking)});
  if (requests.size() == comm->clique->members.size())
    makeParts(*comm->clique, requests);

  *newcomm = nullptr;
  return finishCall(call, comm, [=, &requests] {
    if (requests.size() < comm->clique->members.size())
      return false;
    *newcomm = std::ranges::find(requests, comm->rank, &SplitRequest::rank)->part;
    return true;
  });
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *asyncError) {
  ApiCall call(__func__);
  requireLive(call, comm);
  if (comm->completion && comm->completion())
    comm->completion = nullptr;
  *asyncError =
      comm->asyncError == ncclSuccess && comm->completion ? ncclInProgress : comm->asyncError;
  return ncclSuccess;
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
  ApiCall call(__func__);
  call.forbidDuringRun();
  requireIdle(call, comm);
  if (comm->asyncError != ncclSuccess)
    fault("ncclCommDestroy on a communicator that has failed, and so must be aborted");
  if (comm->graphReferences > 0)
    fault("ncclCommDestroy would hang: a graph still refers to the communicator");
  if (!comm->outstanding.empty())
    fault("ncclCommDestroy on a communicator with outstanding transfers");
  end(comm);
  wakeWaiters();
  if (machine().settings.ranksAreProcesses)
    call.waitUntil("the other ranks of the node",
                   [&] { return std::ranges::all_of(comm->clique->members, &ncclComm::ended); });
  return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
  ApiCall call(__func__);
  requireLive(call, comm);
  *comm->isAborted = true;
  end(comm);
  wakeWaiters();
  call.waitUntil("the graphs that refer to the communicator to be destroyed",
                 [&] { return comm->graphReferences == 0; });
  if (!comm->outstanding.empty())
    synchronize(call, comm->outstanding.back());
  return ncclSuccess;
}

ncclResult_t ncclCommCount(ncclComm_t comm, int *count) {
  ApiCall call(__func__);
  requireIdle(call, comm);
  *count = static_cast<int>(comm->clique->members.size());
  return ncclSuccess;
}

ncclResult_t ncclCommUserRank(ncclComm_t comm, int *rank) {
  ApiCall call(__func__);
  requireIdle(call, comm);
  *rank = comm->rank;
  return ncclSuccess;
}

ncclResult_t ncclCommCuDevice(ncclComm_t comm, int *device) {
  ApiCall call(__func__);
  requireIdle(call, comm);
  *device = comm->gpu;
  return ncclSuccess;
}

const char *ncclGetErrorString(ncclResult_t result) {
  return result == ncclRemoteError ? "remote process exited or there was a network error"
                                   : "an error of the model";
}

const char *ncclGetLastError(ncclComm_t /*comm*/) { return ""; }
