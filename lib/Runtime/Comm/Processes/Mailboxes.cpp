#include "Comm/Processes/Mailboxes.h"

#include "Comm/Spin.h"
#include "shardroute/Core/Errors.h"
#include "shardroute/Runtime/Comm/Interrupts.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstring>
#include <thread>
#include <utility>

namespace shardroute::runtime {

// Both start as zeros. Processors fetch cache lines in pairs, hence the alignments.

struct alignas(128) Notice {
  enum class Standing : uint8_t { Present, Left, GaveUp };

  std::atomic<Standing> standing;
  /// Why it gave up. It ends in a null.
  std::array<char, 1023> reason;
};

/// Its ring follows it.
struct Mailbox {
  struct alignas(128) Slot {
    /// Written last.
    std::atomic<int64_t> step;
    Envelope envelope;
    union {
      std::array<std::byte, 64> small;
      /// Of a larger block: its offset in the arena, or -1 if it comes through the ring.
      int64_t place;
    };
  };

  /// Steps take turns. Two are enough, since no rank ends a step before its partners have begun it.
  std::array<Slot, 2> slots;
  /// All bytes of larger blocks that this rank has offered, and that it has taken from the other.
  alignas(128) std::atomic<int64_t> offered;
  alignas(128) std::atomic<int64_t> taken;
};

namespace {

using namespace std::chrono_literals;

constexpr int64_t smallBytes = sizeof(Mailbox::Slot::small);
/// Reading in place saves a copy, but makes the sender wait for the reader.
constexpr int64_t fewestLentBytes = 8 << 10;
/// A ring moves in this many pieces, so that both ends copy at once.
constexpr int64_t piecesPerRing = 4;

constexpr Clock::duration spinLimit = 20us;
/// Longer than a sleep, so that two ranks never take turns at sleeping.
constexpr Clock::duration yieldLimit = 2ms, longestSleep = 1ms;
constexpr Clock::duration betweenInquiries = 20ms;

int64_t offsetOfMailbox(MailboxAddress address, int number) {
  return address.offset + int64_t{sizeof(Notice)} +
         number * (int64_t{sizeof(Mailbox)} + address.ringBytes);
}

/// As much of `bytes` as makes one piece, from `position` on in a ring.
int64_t pieceOf(int64_t bytes, int64_t position, int64_t ringBytes) {
  return std::min({bytes, ringBytes / piecesPerRing, ringBytes - position % ringBytes});
}

} // namespace

Result<MailboxAddress> MailboxAddress::reserve(Arena &arena, int neighbours) {
  // The rings of a rank share a budget, since those of a host grow with the square of its ranks.
  constexpr unsigned budget = 2 << 20, smallestRing = 4 << 10, largestRing = 256 << 10;
  MailboxAddress address{.ringBytes = std::clamp(std::bit_floor(budget / std::max(neighbours, 1)),
                                                 smallestRing, largestRing)};
  SHARDROUTE_TRY_VALUE(offset, arena.allocateForGood(offsetOfMailbox(address, neighbours)));
  address.offset = offset;
  return address;
}

Mailboxes::Mailboxes(std::shared_ptr<const Windows> windows, MailboxAddress address,
                     std::chrono::milliseconds timeout)
    : windows_(std::move(windows)), address_(address), timeout_(timeout),
      links_(windows_->peers.size()) {
  pending_.reserve(links_.size());
  if (windows_->own)
    notice_ = reinterpret_cast<Notice *>(windows_->own->base() + address.offset);
}

Mailboxes::~Mailboxes() {
  if (notice_ && notice_->standing == Notice::Standing::Present)
    notice_->standing = Notice::Standing::Left;
}

void Mailboxes::abandon(const Status &reason) {
  if (!notice_)
    return;
  windows_->own->withdraw();
  reason.message().copy(notice_->reason.data(), notice_->reason.size() - 1);
  notice_->standing = Notice::Standing::GaveUp;
}

void Mailboxes::connect(int rank, int mine, MailboxAddress address, int theirs) {
  const std::byte *arena = windows_->peers[rank]->range().data();
  links_[rank] = {
      .out = reinterpret_cast<Mailbox *>(windows_->own->base() + offsetOfMailbox(address_, mine)),
      .in = reinterpret_cast<const Mailbox *>(arena + offsetOfMailbox(address, theirs)),
      .notice = reinterpret_cast<const Notice *>(arena + address.offset),
      .outRingBytes = address_.ringBytes,
      .inRingBytes = address.ringBytes};
}

bool Mailboxes::Link::push() {
  if (unsent.empty())
    return false;
  const int64_t offered = out->offered.load(std::memory_order_relaxed);
  const int64_t room = outRingBytes - (offered - in->taken.load(std::memory_order_acquire));
  const int64_t bytes = pieceOf(std::min(std::ssize(unsent), room), offered, outRingBytes);
  if (bytes == 0)
    return false;
  std::memcpy(reinterpret_cast<std::byte *>(out + 1) + offered % outRingBytes, unsent.data(),
              bytes);
  out->offered.store(offered + bytes, std::memory_order_release);
  unsent = unsent.subspan(bytes);
  return true;
}

bool Mailboxes::Link::pull() {
  if (unfilled.empty())
    return false;
  const int64_t taken = out->taken.load(std::memory_order_relaxed);
  const int64_t ready = in->offered.load(std::memory_order_acquire) - taken;
  const int64_t bytes = pieceOf(std::min(std::ssize(unfilled), ready), taken, inRingBytes);
  if (bytes == 0)
    return false;
  std::memcpy(unfilled.data(), reinterpret_cast<const std::byte *>(in + 1) + taken % inRingBytes,
              bytes);
  out->taken.store(taken + bytes, std::memory_order_release);
  unfilled = unfilled.subspan(bytes);
  return true;
}

bool Mailboxes::Link::isSettled() const {
  return unsent.empty() && unfilled.empty() &&
         (!lends || in->taken.load(std::memory_order_acquire) ==
                        out->offered.load(std::memory_order_relaxed));
}

void Mailboxes::post(const Delivery &delivery, std::span<const Partner> partners) {
  for (Partner partner : partners) {
    Link &link = links_[partner.rank];
    Mailbox::Slot &slot = link.out->slots[++link.steps % 2];
    const int64_t bytes = delivery.exchange().sends[partner.member].bytes;
    const std::byte *source = bytes > 0 ? delivery.exchange().source(partner.member) : nullptr;
    link.lends = bytes >= fewestLentBytes && windows_->own->holds(source, bytes);
    if (link.lends) {
      slot.place = source - windows_->own->base();
      link.out->offered.fetch_add(bytes, std::memory_order_relaxed);
    } else if (bytes > smallBytes) {
      link.unsent = {source, static_cast<size_t>(bytes)};
      link.push();
      slot.place = -1;
    } else if (bytes > 0) {
      std::memcpy(slot.small.data(), source, bytes);
    }
    slot.envelope = delivery.envelopeFor(partner);
    slot.step.store(link.steps, std::memory_order_release);
  }
}

Result<Mailboxes::Progress> Mailboxes::open(const Delivery &delivery, Partner partner) {
  Link &link = links_[partner.rank];
  const Mailbox::Slot &slot = link.in->slots[link.steps % 2];
  if (slot.step.load(std::memory_order_acquire) != link.steps)
    return Progress::None;
  SHARDROUTE_TRY(delivery.accept(partner, slot.envelope));
  const int64_t bytes = slot.envelope.bytes;
  if (bytes > smallBytes) {
    link.unfilled = {delivery.exchange().destination(partner.member), static_cast<size_t>(bytes)};
    if (slot.place >= 0)
      link.borrowed = windows_->peers[partner.rank]->range().data() + slot.place;
  } else if (bytes > 0) {
    std::memcpy(delivery.exchange().destination(partner.member), slot.small.data(), bytes);
  }
  return Progress::Done;
}

Result<Mailboxes::Progress> Mailboxes::transfer(Partner partner) {
  Link &link = links_[partner.rank];
  bool moved = link.push();
  if (link.borrowed) {
    const std::span<std::byte> block = std::exchange(link.unfilled, {});
    std::memcpy(block.data(), std::exchange(link.borrowed, nullptr), block.size());
    if (windows_->peers[partner.rank]->isWithdrawn())
      return aborted("rank ", partner.rank, " gave up while its block was being read");
    link.out->taken.fetch_add(std::ssize(block), std::memory_order_release);
    moved = true;
  }
  moved |= link.pull();
  if (link.isSettled())
    return Progress::Done;
  return moved ? Progress::Some : Progress::None;
}

Status Mailboxes::checkPresence(bool asksSystem) const {
  for (auto [member, rank] : pending_) {
    const Notice &notice = *links_[rank].notice;
    const bool hasEnded = asksSystem && windows_->peers[rank]->hasOwnerEnded();
    const Notice::Standing standing = notice.standing;
    if (standing == Notice::Standing::GaveUp)
      return aborted("rank ", rank, " gave up: ", notice.reason.data());
    if (standing == Notice::Standing::Left)
      return aborted("rank ", rank, " has left the world");
    if (hasEnded)
      return aborted("the process of rank ", rank, " has ended");
  }
  return {};
}

template <typename Advance>
Status Mailboxes::drive(std::span<const Partner> partners, Advance advance) {
  pending_.assign(partners.begin(), partners.end());
  Status failure;
  // Says whether anything happened.
  auto sweep = [&] {
    bool happened = false;
    std::erase_if(pending_, [&](Partner partner) {
      Result<Progress> progress = advance(partner);
      if (!progress.ok())
        failure = progress.status();
      happened |= !progress.ok() || *progress != Progress::None;
      return !progress.ok() || *progress == Progress::Done;
    });
    return happened;
  };

  while (!pending_.empty() && failure.ok()) {
    if (spinUntil(sweep, spinLimit))
      continue;
    const Clock::time_point start = Clock::now();
    for (Clock::duration nextInquiry = betweenInquiries;;) {
      const Clock::duration waited = Clock::now() - start;
      const bool inquires = waited > nextInquiry;
      if (inquires)
        nextInquiry = waited + betweenInquiries;
      // In this order, since a partner may do its part and then go.
      Status presence = checkPresence(inquires);
      if (sweep())
        break;
      SHARDROUTE_TRY(presence);
      if (inquires)
        SHARDROUTE_TRY(checkInterrupts());
      if (waited > timeout_)
        return aborted("timed out after ", timeout_.count(), " ms of waiting for rank ",
                       pending_.front().rank);
      if (waited < yieldLimit)
        std::this_thread::yield();
      else
        std::this_thread::sleep_for(std::min(waited / 32, longestSleep));
    }
  }
  return failure;
}

Status Mailboxes::meet(const Delivery &delivery, std::span<const Partner> partners) {
  return drive(partners, [&](Partner partner) { return open(delivery, partner); });
}

Status Mailboxes::complete(std::span<const Partner> partners) {
  return drive(partners, [&](Partner partner) { return transfer(partner); });
}

} // namespace shardroute::runtime
