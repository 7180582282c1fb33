#include "Comm/Processes/Envelope.h"

#include "shardroute/Core/Errors.h"

#include <string_view>

namespace shardroute::runtime {

Delivery::Delivery(const Exchange &exchange, Step step, unsigned groupTag, int worldRank)
    : exchange_(exchange), worldRank_(worldRank) {
  const std::string_view name = exchange.name;
  blank_.tag = groupTag;
  for (char letter : name)
    blank_.tag = blank_.tag * 31 + letter;
  blank_.step = step;
  name.copy(blank_.name.data(), blank_.name.size() - 1);
}

Envelope Delivery::envelopeFor(Partner partner) const {
  Envelope envelope = blank_;
  envelope.bytes = exchange_.sends[partner.member].bytes;
  envelope.room = exchange_.receives[partner.member].bytes;
  return envelope;
}

Status Delivery::accept(Partner partner, const Envelope &theirs) const {
  if (theirs.tag != blank_.tag || theirs.step != blank_.step)
    return aborted(
        "rank ", worldRank_, " is in ", describe(blank_.name.data(), blank_.step), ", but rank ",
        partner.rank, " is in ", describe(theirs.name.data(), theirs.step),
        theirs.name == blank_.name && theirs.step == blank_.step ? " of another group" : "");
  auto fit = [&](int sender, int64_t bytes, int receiver, int64_t room) {
    return fits(exchange_, bytes, room) ? Status()
                                        : misfit(exchange_, sender, bytes, receiver, room);
  };
  SHARDROUTE_TRY(
      fit(partner.rank, theirs.bytes, worldRank_, exchange_.receives[partner.member].bytes));
  SHARDROUTE_TRY(fit(worldRank_, exchange_.sends[partner.member].bytes, partner.rank, theirs.room));
  if (exchange_.isRagged())
    exchange_.arrived[partner.member] = theirs.bytes;
  return {};
}

} // namespace shardroute::runtime
