// The two sides of a jagged exchange. A rank has a bucket of ids for each owner of features. In place
// of a bag's length, the owner is sent its end within that bucket, from which it finds any bag
// without a prefix sum of its own.

#ifndef SHARDROUTE_KERNELS_JAGGED_JAGGED_TD
#define SHARDROUTE_KERNELS_JAGGED_JAGGED_TD

include "Description.td"

def JaggedParams : Params<(ins Word:$ranks,
    // Those of all ranks, and those that this one owns.
    Word:$features, Word:$ownFeatures,
    // On each rank.
    Word:$samples,
    // The extent of the ids that a rank brings, and the most that one of its buckets holds.
    Word:$extent, Word:$capacity,
    Word:$lengthBytes, Word:$offsetBytes, Word:$idBytes,
    // Zero without weights.
    Word:$weightBytes,
    // Ids are checked against the rows of their feature, and moved past those of earlier features.
    Word:$stacksRows,
    Word:$site)> {
  // A bucket has `places` ids, and then as many weights. That is as many as it holds on a device
  // that packs, and otherwise its capacity. `ownBags` are those that each rank has for this one.
  let members = [{
    int64_t bags() const { return features * samples; }
    int64_t ownBags() const { return ownFeatures * samples; }
    int64_t endBytes() const { return capacity <= INT32_MAX ? 4 : 8; }
    int64_t weightsStart(int64_t places) const { return roundUp(places * idBytes, weightBytes); }
    int64_t bucketBytes(int64_t places) const { return weightsStart(places) + places * weightBytes; }
    int64_t bucketPitch() const { return roundUp(bucketBytes(capacity), 16); }
  }];
}

// Fills each owner's bucket with as many of its ids as fit. It makes two checks: of the lengths, and
// of the capacity. After bad lengths, all bags are empty.
def : Kernel<"pack_bags", JaggedParams, (ins Bounds:$featureBounds, Argument<"JaggedInputs">:$inputs,
  Argument<"JaggedBuckets">:$outgoing, StatusWord:$status, Out:$scratch)>;

// Makes one check. With `stacksRows`, `rowBounds` has the rows of the rank's own features.
def : Kernel<"regroup_bags", JaggedParams, (ins Bounds:$rowBounds, Argument<"JaggedBuckets">:$incoming,
  Argument<"JaggedOutputs">:$outputs, StatusWord:$status, Out:$scratch)>;

#endif
