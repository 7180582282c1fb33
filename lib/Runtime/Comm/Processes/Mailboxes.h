// Exchanges with the ranks whose arenas this one can read, and that can read its own.
#pragma once

#include "Comm/Processes/Envelope.h"
#include "Comm/SharedMemory/ArenaCommunicator.h"

#include <chrono>
#include <functional>

namespace shardroute::runtime {

struct Mailbox;
struct Notice;

/// Where a rank keeps what it writes to its neighbours: a notice for all, and a mailbox for each.
struct MailboxAddress {
  /// Makes room for `neighbours` in `arena`.
  static Result<MailboxAddress> reserve(Arena &arena, int neighbours);

  int64_t offset = 0;
  int64_t ringBytes = 0;
};

/// A rank writes only to its own arena, so one that goes astray spoils nothing of another's. A
/// small block travels with its envelope. A larger one is read in place if it lies in the arena,
/// and otherwise flows through a ring, which one rank fills while the other empties it.
class Mailboxes {
public:
  Mailboxes(std::shared_ptr<const Windows> windows, MailboxAddress address,
            std::chrono::milliseconds timeout);
  Mailboxes(const Mailboxes &) = delete;
  Mailboxes &operator=(const Mailboxes &) = delete;
  /// Tells the neighbours. What has been posted stays readable.
  ~Mailboxes();

  /// Pairs mailbox `mine` of this rank with mailbox `theirs` of a neighbour.
  void connect(int rank, int mine, MailboxAddress address, int theirs);
  bool reaches(int rank) const { return links_[rank].in != nullptr; }

  /// These three make one step. The first does not wait.
  void post(const Delivery &delivery, std::span<const Partner> partners);
  Status meet(const Delivery &delivery, std::span<const Partner> partners);
  Status complete(std::span<const Partner> partners);

  /// Ends the neighbours' waits for this rank.
  void abandon(const Status &reason);

private:
  struct Link {
    /// These move what they can without waiting, and say whether that was anything.
    bool push();
    bool pull();
    bool isSettled() const;

    Mailbox *out = nullptr;
    const Mailbox *in = nullptr;
    const Notice *notice = nullptr;
    int64_t outRingBytes = 0, inRingBytes = 0;
    int64_t steps = 0;
    /// What is left of this step's blocks.
    std::span<const std::byte> unsent;
    std::span<std::byte> unfilled;
    /// Where the neighbour's block lies, if it is to be read in place.
    const std::byte *borrowed = nullptr;
    bool lends = false;
  };

  enum class Progress : uint8_t { None, Some, Done };

  Result<Progress> open(const Delivery &delivery, Partner partner);
  Result<Progress> transfer(Partner partner);
  /// Calls `advance` for the partners in turn, until it is done with each.
  template <typename Advance>
  Status drive(std::span<const Partner> partners, Advance advance);
  /// Fails if a pending partner will never move again. Asking the system takes microseconds.
  Status checkPresence(bool asksSystem) const;

  std::shared_ptr<const Windows> windows_;
  MailboxAddress address_;
  std::chrono::milliseconds timeout_;
  Notice *notice_ = nullptr;
  /// By rank of the world.
  std::vector<Link> links_;
  std::vector<Partner> pending_;
};

} // namespace shardroute::runtime
