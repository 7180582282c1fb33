// How a fault gets from the status word of one rank to the callers of all.

#include "shardroute/Core/BucketSizes.h"
#include "shardroute/Core/Errors.h"
#include "shardroute/Runtime/Device/Trace.h"
#include "shardroute/Runtime/World/Rank.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <iomanip>
#include <utility>

namespace shardroute::runtime {
namespace {

constexpr int64_t wordBytes = sizeof(int64_t);

void addToDigest(uint32_t &digest, int64_t word) {
  constexpr uint32_t largePrime = 0x1000193;
  digest = digest * largePrime + static_cast<uint32_t>(word);
}

} // namespace

int64_t Rank::internSite(StatusCode code, const std::string &text) {
  auto [entry, isNew] = world_.siteHandles_.try_emplace({text, size()}, world_.sites_.size() + 1);
  if (isNew)
    world_.sites_.push_back({{code, text}, size()});
  return entry->second;
}

int64_t Rank::positionSite(const std::string &place) {
  return internSite(StatusCode::OutOfRange, place);
}

void Rank::deferFailure(const Status &failure) {
  int64_t site = judgedRefusal + 1;
  // A graph may be launched at any later time.
  if (device_->isCapturing())
    site = internSite(failure.code(), failure.message());
  else if (Status &pending = world_.sites_[pendingRefusal].failure; pending.ok())
    pending = failure;
  // Negative sites win a tie in `wait`: faults that peers find in this call may come from the
  // stand-in data.
  device_->kernels().check({0, 0, -site}, certainFault(), statusWord());
}

Status Rank::describe(const Fault &fault) const {
  const auto &[site, ranks] = sites_[std::abs(fault.site) - 1];
  if (fault.site < 0)
    return site;
  auto failure = [&](const auto &...parts) {
    return Status(site.code(), concat(site.message(), ": ", parts...));
  };
  switch (fault.kind) {
  case FaultKind::Length:
    return failure("a length is ", fault.position, ", but must be from 0 to ", fault.extent);
  case FaultKind::TotalLength:
    return failure("the lengths add up to ", fault.position, ", but there is room for ",
                   fault.extent, " ids");
  case FaultKind::IdOverflow:
    return {StatusCode::CapacityExceeded, concat(site.message(), ": a bucket needed a capacity of ",
                                                 fault.position, " ids, but had ", fault.extent)};
  case FaultKind::Offset:
    return failure("an offset is ", fault.position, ", but must be from 0 to ", fault.extent);
  case FaultKind::DecreasingOffset:
    return failure("offset ", fault.position, " follows offset ", fault.extent,
                   ", but offsets must not decrease");
  case FaultKind::Position:
    break;
  }
  if (fault.positions > 0)
    return {StatusCode::CapacityExceeded,
            concat(site.message(), ": a bucket needed a capacity of ", fault.position,
                   " rows, but had ", fault.extent, "; this op needs a capacity factor of ",
                   std::setprecision(10), factorFor(fault.position, fault.positions, ranks))};
  bool wouldWrap = fault.position < 0 && fault.position >= -fault.extent;
  return failure("position ", fault.position, " is out of range for extent ", fault.extent,
                 wouldWrap ? "; this op does not count from the end" : "");
}

void Rank::noteCall(int64_t call) { addToDigest(digests_.calls, call); }

void Rank::noteResidual(int64_t forward) { addToDigest(digests_.residuals, forward); }

int64_t Rank::firstToDiffer(uint32_t Digests::*digest) const {
  const auto other = std::ranges::find_if(reports_, [&](const Report &report) {
    return report.digests.*digest != reports_.front().digests.*digest;
  });
  return other == reports_.end() ? 0 : other - reports_.begin();
}

void Rank::relay(const char *name, const std::byte *mine, int64_t bytes, std::byte *all) {
  // GPUs have a tree of their own, which needs fewer links.
  if (!rounds_.empty() && !device_->hasStream())
    return gatherInRounds({.name = name, .logged = false}, mine, all,
                          [&](int64_t peer) { return peer * bytes; });
  for (int peer = 0; peer < size(); ++peer) {
    sends_[peer] = {0, bytes};
    receives_[peer] = {peer * bytes, bytes};
  }
  communicator_->exchange({.name = name,
                           .sendBuffer = mine,
                           .sends = sends_,
                           .receiveBuffer = all,
                           .receives = receives_,
                           .logged = false,
                           .isRelayable = true});
}

const std::byte *Rank::gatherReports(const char *name) {
  keptForGraphs_.dropUnused();
  constexpr int64_t reportBytes = sizeof(Report), digestBytes = sizeof(Digests);
  if (const auto bits = std::bit_cast<int64_t>(std::exchange(digests_, {})))
    device_->fill({1, digestBytes, bits}, statusWords_.get() + offsetof(Report, digests));
  std::byte *gathered = statusWords_.get() + reportBytes;
  relay(name, statusWords_.get(), reportBytes, gathered);
  device_->fill({reportBytes, 1, 0}, statusWord());
  return gathered;
}

Status Rank::takeSnapshot() {
  if (!std::exchange(hasSnapshot_, false)) {
    std::ranges::fill(reports_, Report{});
    return {};
  }
  sites_[judgedRefusal] = std::exchange(sites_[snapshotRefusal], {});
  SHARDROUTE_TRY(communicator_->await(*snapshot_));
  std::memcpy(reports_.data(), snapshot_->data(), std::span(reports_).size_bytes());
  return {};
}

Status Rank::judgeReports() {
  if (const int64_t other = firstToDiffer(&Digests::calls)) {
    const Status apart =
        invalidArgument("ranks 0 and ", other,
                        " called different plans, or one has "
                        "skipped a call, but all must make the same calls in the same order");
    communicator_->abort(aborted(apart.message()));
    return apart;
  }
  auto earliest = std::ranges::min_element(reports_, {}, [&](const Report &report) {
    const Fault &fault = report.fault;
    // Of buckets that overflow together, the fullest tells what would serve them all.
    const double share = static_cast<double>(fault.position) /
                         static_cast<double>(std::max<int64_t>(fault.positions, 1));
    return std::tuple(fault.site == 0, fault.checksPassed, fault.site > 0,
                      fault.positions ? -share : 0);
  });
  if (earliest->fault.site == 0) {
    const int64_t other = firstToDiffer(&Digests::residuals);
    return other == 0 ? Status()
                      : invalidArgument("ranks 0 and ", other,
                                        " gave backward the residuals of different "
                                        "forward calls, but all must give those of the same");
  }
  // Only the rank that met the fault can turn its site into words.
  return agree("wait",
               earliest - reports_.begin() == rank() ? describe(earliest->fault) : Status());
}

Status Rank::wait() {
  Trace::Span span("wait");
  SHARDROUTE_TRY(refuseCapture("wait"));
  const std::byte *gathered = gatherReports("wait");
  if (hasSnapshot_)
    device_->fill({1, wordBytes, 0}, snapshotSite());
  Site refusal = std::exchange(sites_[pendingRefusal], {});
  SHARDROUTE_TRY(communicator_->drain());
  if (hasSnapshot_) {
    SHARDROUTE_TRY(takeSnapshot());
    SHARDROUTE_TRY(judgeReports());
  }
  SHARDROUTE_TRY(device_->download(reports_.data(), gathered, size() * int64_t{sizeof(Report)}));
  sites_[judgedRefusal] = std::move(refusal);
  return judgeReports();
}

Status Rank::waitLagging() {
  if (device_->isCapturing())
    return {};
  Trace::Span span("lagging wait");
  SHARDROUTE_TRY(takeSnapshot());
  device_->copy(CopyParams::contiguous(wordBytes), snapshotSite(), &statusWord()->site);
  snapshot_->start(gatherReports("lagging wait"));
  sites_[snapshotRefusal] = std::exchange(sites_[pendingRefusal], {});
  hasSnapshot_ = true;
  // Peers cannot see that this rank's device has failed, and would wait for it.
  communicator_->abort(device_->status());
  SHARDROUTE_TRY(health());
  return judgeReports();
}

void Rank::copyUnreportedFaults(int64_t *words) {
  // A graph that has no call of a plan must keep the world's memory too.
  if (device_->isCapturing())
    device_->tieToCapture(nullptr);
  device_->copy(CopyParams::contiguous(wordBytes), words, &statusWord()->site);
  device_->copy(CopyParams::contiguous(wordBytes), words + 1, snapshotSite());
}

Status Rank::withFaultsAside(const std::function<Status()> &work) {
  Fault pending{};
  SHARDROUTE_TRY(device_->download(&pending, statusWord(), sizeof(pending)));
  device_->fill({sizeof(pending), 1, 0}, statusWord());
  const Digests pendingDigests = std::exchange(digests_, {});
  const bool hadSnapshot = std::exchange(hasSnapshot_, false);
  Site refusal = std::exchange(sites_[pendingRefusal], {});
  Status outcome = work();
  sites_[pendingRefusal] = std::move(refusal);
  digests_ = pendingDigests;
  hasSnapshot_ = hadSnapshot;
  SHARDROUTE_TRY(health());
  SHARDROUTE_TRY(device_->upload(statusWord(), &pending, sizeof(pending)));
  return outcome;
}

} // namespace shardroute::runtime
