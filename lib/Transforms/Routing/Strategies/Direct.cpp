// `direct`: rows move through memory that ranks share. How depends on their device and their nodes.
#include "Routing/Strategies/Strategy.h"

using namespace mlir;

namespace shardroute {
namespace {

const Strategy &on(const Access &access) {
  return readsInPlace(access) ? inPlaceDirect : twoLevelDirect;
}

template <auto Question>
auto ask(const Access &access) {
  return (on(access).*Question)(access);
}

template <auto Emit>
Value emit(ImplicitLocOpBuilder &builder, const Access &access) {
  return (on(access).*Emit)(builder, access);
}

} // namespace

bool readsInPlace(const Access &access) {
  return access.setting.backend->device == kDLCPU && access.perNode() == access.ranks();
}

constinit const Strategy directStrategy = {"direct",
                                           ask<&Strategy::obstacle>,
                                           ask<&Strategy::routeCost>,
                                           ask<&Strategy::opCost>,
                                           emit<&Strategy::emitRead>,
                                           emit<&Strategy::emitWrite>};

} // namespace shardroute
