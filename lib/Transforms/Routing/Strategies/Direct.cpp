// `direct`: rows move through memory that ranks share. How depends on their device.
#include "Routing/Strategies/Strategy.h"

using namespace mlir;

namespace shardroute {
namespace {

const Strategy &on(const Access &access) {
  return access.setting.backend->device == kDLCUDA ? gpuDirect : cpuDirect;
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

constinit const Strategy directStrategy = {"direct",
                                           ask<&Strategy::obstacle>,
                                           ask<&Strategy::routeCost>,
                                           ask<&Strategy::opCost>,
                                           emit<&Strategy::emitRead>,
                                           emit<&Strategy::emitWrite>};

} // namespace shardroute
