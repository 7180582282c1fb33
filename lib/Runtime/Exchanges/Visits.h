// What a plan keeps for its stays in the windows of a node.
#pragma once

#include "shardroute/Runtime/World/Rank.h"

namespace shardroute::runtime {

/// This rank and the others of its node, of which `group` has every `perNode` on one.
Mates matesIn(Rank &group, int64_t perNode);

/// For a `Rendezvous`, from a number for the kind of visit and all that its layout depends on.
uint64_t signatureOf(std::initializer_list<int64_t> words);

Note *notesAt(std::byte *memory);

class Visits {
public:
  void setCleared(std::shared_ptr<Buffer> zeros) { cleared_ = std::move(zeros); }
  std::byte *cleared() const { return cleared_->get(); }

  /// Before each call of a function.
  void restart();

  /// Counts a visit of a group's members, and says where the device counts its bytes. Those of each
  /// mate have no place until `allocateTallies`.
  Tally begin(Rank &group, const char *name, int perNode, bool continues);

  /// Makes room for as many visits as any call so far has made.
  Status allocateTallies(Device &device);

  /// The words that the latest call has taken.
  int64_t talliesUsed() const { return used_; }

  /// Waits for the device, and adds up so many words. If the latest call went to `log`, that gets
  /// them too.
  Result<int64_t> readTallies(Rank &rank, int64_t words, ExchangeLog *log = nullptr) const;

private:
  struct Logged {
    int64_t entry, firstWord;
  };

  std::shared_ptr<Buffer> cleared_;
  Buffer tallies_;
  int64_t used_ = 0, mostUsed_ = 0;
  std::vector<Logged> logged_;
};

} // namespace shardroute::runtime
