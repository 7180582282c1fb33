#include "shardroute/C/CUDA.h"

#include <gmock/gmock.h>

namespace {

TEST(CudaCApi, MakesWorldsThatHaveStreams) {
  shardroute_world *world = nullptr;
  cudaStream_t stream = nullptr;
  ASSERT_EQ(shardroute_cuda_thread_worlds_create(1, nullptr, &world), nullptr);
  EXPECT_EQ(shardroute_cuda_stream(world, &stream), nullptr);
  EXPECT_NE(stream, nullptr);
  EXPECT_EQ(shardroute_wait(world), nullptr);

  shardroute_error *error = shardroute_cuda_world_create(nullptr, stream, nullptr, &world);
  EXPECT_THAT(shardroute_error_message(error), testing::HasSubstr("needs an NCCL communicator"));
  shardroute_error_free(error);
  shardroute_world_free(world);
}

} // namespace
