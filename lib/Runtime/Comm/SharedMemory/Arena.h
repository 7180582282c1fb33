// Memory that one process allocates from, and that others on its node can read in place.
#pragma once

#include "shardroute/Runtime/Device/Device.h"

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <span>

namespace shardroute::runtime {

/// What a process needs in order to map another's arena. A size of zero stands for no arena.
struct ArenaTicket {
  int64_t bytes = 0;
  /// Random. A process number may mean something else in the reader's namespace.
  uint64_t token = 0;
  int process = 0;
  int descriptor = -1;
};

/// All of one arena, in this process's address space.
class ArenaMapping {
public:
  /// For reading only. Empty if the ticket does not lead to its arena, or that cannot be mapped.
  static std::optional<ArenaMapping> open(const ArenaTicket &ticket);

  std::span<const std::byte> range() const { return {base_.get(), base_.get_deleter().bytes}; }
  /// Whether the owner has stopped waiting for readers. If not, all that was read before this call
  /// was intact.
  bool isWithdrawn() const;
  /// Whether the owner's process is known to have ended. Allocates nothing.
  bool hasOwnerEnded() const;

private:
  friend class Arena;

  struct Unmap {
    size_t bytes;
    void operator()(std::byte *base) const;
  };

  ArenaMapping(std::byte *base, size_t bytes) : base_(base, Unmap{bytes}) {}
  static std::optional<ArenaMapping> map(int descriptor, int64_t bytes, int protection);

  std::unique_ptr<std::byte, Unmap> base_;
  int owner_ = 0;
};

/// A large, sparse file without a name, so nothing is ever left behind. Only the blocks in use take
/// memory. Peers map it once, so allocating and freeing need no word with them.
class Arena : public std::enable_shared_from_this<Arena> {
public:
  /// One of `ranks` arenas that this process will map. Null if the system or its limits forbid it.
  static std::shared_ptr<Arena> create(int ranks);

  Arena(const Arena &) = delete;
  Arena &operator=(const Arena &) = delete;
  ~Arena();

  const ArenaTicket &ticket() const { return ticket_; }
  std::span<const std::byte> range() const { return mapping_.range(); }
  std::byte *base() const { return mapping_.base_.get(); }
  bool holds(const std::byte *data, int64_t bytes) const;

  /// The buffer keeps the arena alive. Any thread may allocate and free.
  Result<Buffer> allocate(int64_t bytes);
  /// The offset of a block of zeros that has no buffer to free it, so that peers can read it even
  /// after this process has ended.
  Result<int64_t> allocateForGood(int64_t bytes);
  /// Tells readers that the memory may change under them from now on.
  void withdraw();

private:
  Arena(ArenaTicket ticket, ArenaMapping mapping);

  /// A forked child shares the file, and must not touch what its parent still uses.
  bool isInherited() const;
  std::optional<int64_t> reserve(int64_t bytes);
  /// Gives the range real memory, so that touching it cannot raise SIGBUS. Returns an `errno`.
  int back(int64_t offset, int64_t bytes);
  void release(int64_t offset, int64_t bytes);

  ArenaTicket ticket_;
  ArenaMapping mapping_;
  std::mutex mutex_;
  /// The end of each block in use, by its start. The header is the first, and an empty one the
  /// last.
  std::map<int64_t, int64_t> blocks_;
  /// The length and the start of the gap behind each block but the last. Even an empty gap is
  /// here, so that freeing allocates nothing.
  std::set<std::pair<int64_t, int64_t>> gaps_;
};

} // namespace shardroute::runtime
