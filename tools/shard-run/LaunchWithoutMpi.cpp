#include "Backends.h"

namespace shardroute::tool {

int launchOnMpi(const Launch & /*launch*/) {
  return report(
      {StatusCode::Unavailable, "this build has no MPI; configure with SHARDROUTE_MPI=ON"});
}

} // namespace shardroute::tool
