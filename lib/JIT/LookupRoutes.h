// The ways in which the rows of an assembled lookup travel. Each issues the calls that the strategy
// of its name is lowered to.
#pragma once

#include "Script.h"
#include "shardroute/JIT/Lookup.h"
#include "shardroute/JIT/Target.h"
#include "shardroute/Runtime/Plan/Program.h"

namespace shardroute::jit {

/// A route is found once, into so many bytes, and then serves reads and writes.
class LookupRoute {
public:
  virtual ~LookupRoute() = default;

  virtual const char *name() const = 0;
  virtual int64_t bytes() const = 0;
  /// For a write, besides its scratch memory.
  virtual int64_t orderBytes() const { return 0; }

  virtual void find(Script &script, Address index, Address route) = 0;
  virtual void read(Script &script, Address route, Address table, Address rows) = 0;
  /// A `fresh` table counts as zeros.
  virtual void write(Script &script, Address route, Address order, Address updates, Address table,
                     bool fresh) = 0;
};

/// Uses only the rank's own rows. The lookup must outlive it.
std::unique_ptr<LookupRoute> localRoute(const Lookup &lookup, int64_t rank, DLDeviceType device);
/// Likewise for all rows. It notes in `code` what it needs of the windows.
std::unique_ptr<LookupRoute> routeAmongRanks(const Lookup &lookup, int64_t rank,
                                             const Target &target, runtime::Code &code);

} // namespace shardroute::jit
