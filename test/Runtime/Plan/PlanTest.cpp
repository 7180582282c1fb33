// Plans behave alike on every backend, and with or without graphs.

#include "Runtime/Plan/Lookup.h"
#include "shardroute/Runtime/Plan/Calls.h"

#include <array>
#include <deque>

namespace shardroute::runtime {
namespace {

class Plans : public testing::TestWithParam<bool> {
protected:
  static void onPlans(const std::function<void(World &, Plan &)> &body) {
    auto withPlan = [&](World &world) {
      Plan plan = valueOf(Lookup::compile(world).prepare());
      body(world, plan);
    };
    for (int ranks : {1, 3})
      onWorlds(ranks, withPlan, {.captureGraphs = GetParam()});
  }

  static void expectAGoodCall(World &world, Plan &plan, Lookup &lookup) {
    EXPECT_THAT(lookup.run(plan), isOk());
    ASSERT_THAT(world.wait(), isOk());
    lookup.expectResults();
  }
};

INSTANTIATE_TEST_SUITE_P(, Plans, testing::Bool(),
                         [](const auto &info) { return info.param ? "Graphs" : "Eager"; });

TEST_P(Plans, SeeNewIndicesInEveryCall) {
  onPlans([](World &world, Plan &plan) {
    Lookup lookup(world, 0);
    for (int round = 0; round < 3; ++round) {
      lookup.load(round);
      expectAGoodCall(world, plan, lookup);
    }
  });
}

TEST_P(Plans, TakeTensorsThatMoveOnOneRankOnly) {
  onPlans([](World &world, Plan &plan) {
    auto lookup = std::make_unique<Lookup>(world, 0);
    expectAGoodCall(world, plan, *lookup);
    if (world.rank() == 0)
      lookup = std::make_unique<Lookup>(world, 1);
    else
      lookup->load(1);
    expectAGoodCall(world, plan, *lookup);
  });
}

// One rank may have skipped a call, and its later ones would then meet its peers' earlier ones.
TEST(TwoPlans, ThatRanksMixUpFailTheWorldForGood) {
  onWorlds(3, [](World &world) {
    std::array plans = {valueOf(Lookup::compile(world).prepare()),
                        valueOf(Lookup::compile(world).prepare())};
    Lookup lookup(world, 0);
    EXPECT_THAT(lookup.run(plans[world.rank() == 2]), isOk());
    EXPECT_THAT(world.wait().message(), testing::HasSubstr("ranks 0 and 2 called different plans"));
    EXPECT_THAT(lookup.run(plans[1]), failsWith(StatusCode::Aborted, "called different plans"));
  });
}

TEST_P(Plans, QueueSeveralCallsBeforeOneWait) {
  onPlans([](World &world, Plan &plan) {
    std::deque<Lookup> lookups;
    for (int round = 0; round < 3; ++round)
      lookups.emplace_back(world, round);
    for (Lookup &lookup : lookups)
      EXPECT_THAT(lookup.run(plan), isOk());
    ASSERT_THAT(world.wait(), isOk());
    for (const Lookup &lookup : lookups)
      lookup.expectResults();
  });
}

TEST_P(Plans, CountTheTrafficOfEveryCall) {
  onPlans([](World &world, Plan &plan) {
    Lookup lookup(world, 0);
    const Traffic before = world.impl()->communicator().traffic(),
                  each = Lookup::traffic(world.size());
    for (int call = 1; call <= 2; ++call) {
      EXPECT_THAT(lookup.run(plan), isOk());
      EXPECT_EQ(plan.traffic().collectives, each.collectives);
      EXPECT_EQ(plan.traffic().bytesSent, each.bytesSent);
      EXPECT_EQ(world.impl()->communicator().traffic().bytesSent,
                before.bytesSent + call * each.bytesSent);
    }
    EXPECT_THAT(world.wait(), isOk());
  });
}

TEST_P(Plans, ReportABadPositionOnEveryRankAndRecover) {
  onPlans([](World &world, Plan &plan) {
    Lookup lookup(world, 0);
    if (world.rank() == world.size() - 1)
      lookup.setFirstPosition(99);
    EXPECT_THAT(lookup.run(plan), isOk());
    EXPECT_THAT(world.wait(), failsWith(StatusCode::OutOfRange, "lookup: position 99"));
    lookup.load(1);
    expectAGoodCall(world, plan, lookup);
  });
}

TEST_P(Plans, StandInForAWrongTensorAndRecover) {
  onPlans([](World &world, Plan &plan) {
    auto wrongShape = failsWith(StatusCode::InvalidArgument, "argument 1 has shape [19]");
    Lookup lookup(world, 0);
    if (world.rank() == 0) {
      EXPECT_THAT(lookup.runWithWrongShape(plan), wrongShape);
    } else {
      EXPECT_THAT(lookup.run(plan), isOk());
    }
    EXPECT_THAT(world.wait(), wrongShape);
    lookup.load(1);
    expectAGoodCall(world, plan, lookup);
  });
}

TEST_P(Plans, KeepAnEarlierFaultAcrossAnotherPrepare) {
  onPlans([](World &world, Plan &plan) {
    Lookup lookup(world, 0);
    lookup.setFirstPosition(-99);
    EXPECT_THAT(lookup.run(plan), isOk());
    EXPECT_THAT(Lookup::compile(world).prepare().status(), isOk());
    EXPECT_THAT(world.wait(), failsWith(StatusCode::OutOfRange, "position -99"));
  });
}

TEST_P(Plans, KeepASnapshotsFaultAcrossAnotherPrepare) {
  onPlans([](World &world, Plan &plan) {
    Lookup lookup(world, 0);
    lookup.setFirstPosition(-99);
    EXPECT_THAT(lookup.run(plan), isOk());
    EXPECT_THAT(world.impl()->waitLagging(), isOk());
    EXPECT_THAT(Lookup::compile(world).prepare().status(), isOk());
    EXPECT_THAT(world.impl()->waitLagging(), failsWith(StatusCode::OutOfRange, "position -99"));
  });
}

TEST_P(Plans, UploadTheirConstantsWhenPrepared) {
  Code code{.stateBytes = {4}};
  code.prepare = [](CallContext *context, void *const *buffers) {
    constexpr std::array<uint8_t, 5> constant = {1, 2, 99, 3, 4};
    constexpr CopyParams twoRuns{2, 2, 2, 3};
    shardroute_rt_upload(context, &twoRuns, constant.data(), buffers[0]);
  };
  code.run = [](CallContext *context, void *const *buffers) {
    const CopyParams whole = CopyParams::contiguous(4);
    shardroute_rt_copy(context, &whole, buffers[0], buffers[1]);
  };
  const DLDataType i8 = toDLPack(ElementType::I8);
  auto program =
      std::make_shared<RankProgram>(RankProgram{std::make_shared<Code>(code), {}, {{i8, {4}}}});
  auto body = [&](World &world) {
    Plan plan = valueOf(Executable(world, program).prepare());
    DeviceArray<uint8_t> result(world.impl()->device(), 4);
    int64_t extent = 4;
    EXPECT_THAT(plan.run({}, std::array{DLTensor{result.data(), world.device(), 1, i8, &extent}}),
                isOk());
    EXPECT_THAT(world.wait(), isOk());
    EXPECT_EQ(result.read(), (std::vector<uint8_t>{1, 2, 3, 4}));
  };
  onWorlds(1, body, {.captureGraphs = GetParam()});
}

} // namespace
} // namespace shardroute::runtime
