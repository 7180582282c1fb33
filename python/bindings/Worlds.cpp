#include "Handles.h"
#include "PythonTransport.h"
#include "shardroute/Core/Errors.h"
#include "shardroute/Runtime/World/Rank.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

namespace shardroute::python {
namespace {

constexpr const char *meeting = "agreeing on a call";

bool allEqual(const WorldHandle &self, int64_t word) {
  runtime::Rank &rank = *self.world.impl();
  const std::vector<int64_t> words =
      self.serve([&] { return rank.tradeWords(meeting, std::vector(rank.size(), word)); });
  return std::ranges::count(words, word) == rank.size();
}

nb::list allGather(const WorldHandle &self, const nb::bytes &message) {
  const std::string_view mine(message.c_str(), message.size());
  nb::list all;
  for (const std::string &each :
       self.serve([&] { return self.world.impl()->allGather(meeting, mine); }))
    all.append(nb::bytes(each.data(), each.size()));
  return all;
}

/// For a call that never got to the library. Unless all ranks skip it, the next `wait` says so.
void skipCall(const WorldHandle &self) {
  self.serveLocally([&] {
    self.world.impl()->noteCall(-1);
    return Status();
  });
}

void copyUnreportedFaults(const WorldHandle &self,
                          const nb::ndarray<int64_t, nb::shape<2>, nb::c_contig> &words) {
  self.serveLocally([&] {
    self.world.impl()->copyUnreportedFaults(words.data());
    return self.world.impl()->health();
  });
}

using Flags = nb::ndarray<bool, nb::ndim<1>, nb::c_contig>;

void relayFlag(const WorldHandle &self, const Flags &own, const Flags &all) {
  runtime::Rank &rank = *self.world.impl();
  self.serve([&]() -> Status {
    if (own.size() != 1 || std::cmp_not_equal(all.size(), rank.size()))
      return invalidArgument("got ", own.size(), " and ", all.size(), " flags, but needs 1 and ",
                             rank.size());
    SHARDROUTE_TRY(rank.health());
    rank.noteCall(-2);
    rank.relay("sharing a fault", reinterpret_cast<const std::byte *>(own.data()), 1,
               reinterpret_cast<std::byte *>(all.data()));
    return rank.health();
  });
}

bool tryAbort(const WorldHandle &self, const std::string &reason) {
  const GilReleased released;
  const std::unique_lock lock(*self.turn, std::try_to_lock);
  if (lock) {
    *self.knowsOfAbort = true;
    self.world.impl()->communicator().abort(aborted(reason));
  }
  return lock.owns_lock();
}

std::pair<int64_t, int64_t> traffic(const WorldHandle &self) {
  const int64_t throughWindows =
      self.serveLocally([&] { return self.world.impl()->windowBytes(); });
  return {self.traffic->collectives, self.traffic->bytesSent + throughWindows};
}

std::vector<WorldHandle> threadWorlds(int ranks, double timeout) {
  std::vector<WorldHandle> handles;
  for (World &world : check(makeThreadWorlds(ranks, worldOptions(timeout, true))))
    handles.push_back({std::move(world)});
  return handles;
}

WorldHandle processWorld(nb::object transport, double timeout, bool shareMemory) {
  const auto lent = std::make_shared<PythonTransport>(std::move(transport));
  return {withoutGil([&] { return makeProcessWorld(lent, worldOptions(timeout, shareMemory)); })};
}

} // namespace

void bindWorlds(nb::module_ &module) {
  nb::class_<WorldHandle>(module, "World")
      .def_prop_ro("rank", [](const WorldHandle &self) { return self.world.rank(); })
      .def_prop_ro("size", [](const WorldHandle &self) { return self.world.size(); })
      .def_prop_ro(
          "is_cpu",
          [](const WorldHandle &self) { return self.world.device().device_type == kDLCPU; })
      .def_prop_ro("failures", [](const WorldHandle &self) { return self.failures->load(); })
      .def("wait", [](WorldHandle &self) { self.serve([&] { return self.world.wait(); }); })
      .def("wait_lagging",
           [](WorldHandle &self) { self.serve([&] { return self.world.impl()->waitLagging(); }); })
      .def("skip_call", skipCall)
      .def("copy_unreported_faults", copyUnreportedFaults, nb::arg().noconvert())
      .def("relay_flag", relayFlag, nb::arg().noconvert(), nb::arg().noconvert())
      .def("traffic", traffic)
      .def("all_equal", allEqual)
      .def("all_gather", allGather)
      .def("try_abort", tryAbort);
  module.def("thread_worlds", threadWorlds);
  module.def("process_world", processWorld);
}

} // namespace shardroute::python
