// Asking for each distinct remote row once.
//
// A rank has a bucket of requests for each owner, and the buckets follow one another in one list.
// The host gives each bucket its room, as bounds. A device whose memory the host can read packs the
// buckets without gaps instead, and writes down the bounds that result, so that only the filled
// part travels. Any other device leaves each bucket in its room, with filler after its requests.
// Filler is the minimum of the slots' type here, and a device that packs is never given any.

#ifndef SHARDROUTE_KERNELS_BUCKETS_BUCKETS_TD
#define SHARDROUTE_KERNELS_BUCKETS_BUCKETS_TD

include "Kernels/Routing/Routing.td"

// Routes an index for the rank `self`, which owns R rows and has room for Q requests in all.
// `rowBounds` covers the whole table.
//
// A request is the slot of a row among those of its owner. It is negative if several positions name
// that row. The order within a bucket is the device's choice, and follows from the index alone.
// Requests that find their bucket full are dropped.
//
// `places[i]` is a slot among R + Q things, with the sign of position i: an own row, or R plus the
// place of its request in the list. It is filler if the position is ignored, bad or dropped.
def BucketParams : Params<(ins RouteParams:$route, Word:$owners, Word:$self)>;
def : Kernel<"bucket", BucketParams, (ins Bounds:$rowBounds, Bounds:$roomBounds, In:$index,
  Argument<"BucketOutputs">:$outputs, Out:$scratch)>;

// `own[i]` becomes the row that place i names and `remote[i]` the request, or filler. Neither is
// negative otherwise.
def SplitParams : Params<(ins Word:$rows, Word:$room, Word:$count, Word:$slotBytes, Word:$wrap)>;
def : Kernel<"split", SplitParams, (ins In:$places, Out:$own, Out:$remote)>;

// Lays out what travels in an add. A unit has the bytes of one row, [outer, width], in the table's
// type. A request that is not negative takes one unit, for its only addend. A negative one takes the
// units of a row in the accumulator's type, for a subtotal: two if `widens`, and otherwise one. So no
// more units travel than there are addends. Each bucket's units follow its requests' order.
//
// `units[k]` is the first unit u of request k, as ~u if the request is negative; filler for filler.
// `terms[u]` is the request whose first unit is u, and filler for any other unit. `bounds` are those
// of the requests, and `roomBounds` those of the units, which are sure to fit.
def ExpandParams : Params<(ins Word:$slotBytes, Word:$widens)>;
def : Kernel<"expand", ExpandParams, (ins Bounds:$bounds, Bounds:$roomBounds, In:$requests,
  Argument<"ExpandOutputs">:$outputs, Out:$scratch)>;

#endif
