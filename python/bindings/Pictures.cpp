#include "Handles.h"
#include "shardroute/Core/Errors.h"
#include "shardroute/Core/ExchangeLog.h"
#include "shardroute/Pictures/Picture.h"
#include "shardroute/Runtime/Plan/Program.h"
#include "shardroute/Runtime/World/Rank.h"

#include <nanobind/stl/string.h>

namespace shardroute::python {
namespace {

/// The world writes to this from `start` to `stop`, so it must live that long.
class Recording {
public:
  explicit Recording(WorldHandle handle) : handle(std::move(handle)) {}

  void start() {
    handle.serveLocally([&] {
      if (rank().communicator().log())
        return invalidArgument("this world's traffic is being drawn already, but blocks of ",
                               "draw_traffic cannot nest");
      rank().communicator().logTo(&log);
      return Status();
    });
  }

  void stop() {
    handle.serveLocally([&] {
      if (rank().communicator().log() == &log)
        rank().communicator().logTo(nullptr);
      return Status();
    });
  }

  /// Collective. The traffic, below the placements of the executable if there is one.
  std::string draw(const ExecutableHandle *placed) const {
    return handle.serve([&]() -> Result<std::string> {
      runtime::Picture picture;
      if (placed && rank().rank() == 0)
        drawPlacements(picture, rank(), placed->executable.impl().tensors());
      SHARDROUTE_TRY(drawTraffic(picture, rank(), log));
      SHARDROUTE_TRY_VALUE(all,
                           rank().allGather("picture", rank().rank() == 0 ? toSvg(picture) : ""));
      return all.front();
    });
  }

private:
  runtime::Rank &rank() const { return *handle.world.impl(); }

  WorldHandle handle;
  runtime::ExchangeLog log{.splitsReads = true};
};

std::string drawExecutable(const ExecutableHandle &placed) {
  runtime::Picture picture;
  drawPlacements(picture, *placed.rank.world.impl(), placed.executable.impl().tensors());
  return toSvg(picture);
}

} // namespace

void bindPictures(nb::module_ &module) {
  nb::class_<Recording>(module, "Recording")
      .def(nb::init<WorldHandle>())
      .def("start", &Recording::start)
      .def("stop", &Recording::stop)
      .def("draw", &Recording::draw, nb::arg().none());
  module.def("draw", drawExecutable, nb::call_guard<GilReleased>());
}

} // namespace shardroute::python
