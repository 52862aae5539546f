#include "src/recording/recorder.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <iterator>
#include <set>
#include <utility>
#include <variant>

#include "pool/base/log.hpp"
#include "src/config/knobs.hpp"
#include "streampool/call_sites.hpp"

namespace streampool::detail {
namespace {

using engine::Address;
using engine::Epoch;
using engine::Extent;
using engine::Timeline;

/// A pool that never misses never polls, and its marks would pile up.
constexpr std::size_t kMarksBetweenPolls = 1024;

/// Default pools are never destroyed, so their traces end at exit.
class OpenRecorders {
 public:
  static OpenRecorders& instance() { return engine::one_per_process<OpenRecorders>(); }

  void add(Recorder& recorder) {
    static constinit std::atomic_flag is_registered;
    if (!is_registered.test_and_set()) (void)std::atexit([] { instance().end_all(); });
    const engine::LockGuard lock(mutex_);
    recorders_.insert(&recorder);
  }
  void remove(Recorder& recorder) {
    const engine::LockGuard lock(mutex_);
    recorders_.erase(&recorder);
  }

 private:
  void end_all() {
    const engine::LockGuard lock(mutex_);
    for (Recorder* recorder : recorders_) recorder->end();
  }

  engine::Mutex mutex_;
  std::set<Recorder*> recorders_ SP_GUARDED_BY(mutex_);
};

/// Those that decide where blocks go. What gives memory back shows in `trim` rows instead.
std::string placement_knobs(const engine::Settings& settings) {
  std::string line = settings.mapping == engine::Mapping::kOff ? "mapping=off" : "mapping=on";
  for (const config::Knob& knob : config::knobs()) {
    if (knob.placement != config::Placement::kRecorded) continue;
    const auto [text, datum] = knob.get({.pool = settings});
    if (text == knob.default_text()) continue;
    const auto* const number = std::get_if<std::size_t>(&datum);
    line += fmt::format(",{}={}", knob.name, number != nullptr ? std::to_string(*number) : text);
  }
  return line;
}

/// With the prefix, no spreadsheet takes the text for a formula or a number.
std::string as_field(std::string_view text) {
  std::string field = "\"text: ";
  for (const char letter : text) field.append(letter == '"' ? 2 : 1, letter);
  return field + '"';
}

}  // namespace

Recorder::Recorder(std::string path, const engine::Settings& settings, const engine::Family& family)
    : family_(family), file_(std::move(path)) {
  file_.add_row("op,id,bytes,queue,detail");
  file_.add_row("version,,,,3");
  file_.add_row("knobs,,,,\"", placement_knobs(settings), "\"");
  file_.flush();
  OpenRecorders::instance().add(*this);
}

Recorder::~Recorder() {
  end();
  OpenRecorders::instance().remove(*this);
}

template <typename Write>
void Recorder::record(Write write, std::string_view how) noexcept {
  const engine::LockGuard lock(mutex_);
  if (!file_.is_open()) return;
  try {
    if (family_.progress() != progress_seen_) catch_up(how);
    write();
  } catch (const std::exception& failure) {
    engine::log_failure("recording stops", failure);
    file_.close();
  }
}

void Recorder::before_allocation() noexcept {
  if (family_.progress() != progress_seen_) record([] {});
}

void Recorder::on_allocated(Extent block, std::size_t alignment, engine::Fence fence,
                            CallSiteId site) noexcept {
  const auto write = [&] {
    assume_held(mutex_);
    Lane& lane = lane_of(*fence.timeline);
    move_to(site);
    if (alignment <= engine::kMinAlignment) {
      file_.add_row("alloc,", id_of(block.address), ",", block.size, ",", lane.label, ",");
    } else {
      file_.add_row("alloc,", id_of(block.address), ",", block.size, ",", lane.label, ",",
                    alignment);
    }
    // The pool may have made the queue wait.
    if (!fence.is_finished()) note_work(lane, fence.epoch);
  };
  record(write, "polled");
}

void Recorder::on_out_of_memory(std::size_t size, Timeline& queue, std::size_t room,
                                CallSiteId site) noexcept {
  const auto write = [&] {
    assume_held(mutex_);
    const Lane& lane = lane_of(queue);
    move_to(site);
    file_.add_row("fail,,", size, ",", lane.label, ",", room);
    // The program is likely to end.
    file_.flush();
  };
  record(write, "polled");
}

void Recorder::on_free(Extent block, Timeline& queue, std::span<Timeline* const> users) noexcept {
  record([&] {
    assume_held(mutex_);
    const std::uint64_t id = id_of(block.address);
    for (Timeline* user : users) {
      note_work(lane_of(*user), user->now().epoch);
      file_.add_row("use,", id, ",,", lane_of(*user).label, ",");
    }
    Lane& lane = lane_of(queue);
    if (!queue.is_host()) note_work(lane, queue.now().epoch);
    file_.add_row("free,", id, ",", block.size, ",", lane.label, ",");
  });
}

void Recorder::on_tagged(Address block, std::string_view tag) noexcept {
  record([&] {
    assume_held(mutex_);
    file_.add_row("tag,", id_of(block), ",,,", as_field(tag));
  });
}

void Recorder::on_trimmed(std::size_t reserved_bytes) noexcept {
  record([&] {
    assume_held(mutex_);
    file_.add_row("trim,,", reserved_bytes, ",,");
  });
}

void Recorder::on_limit(std::size_t limit) noexcept {
  record([&] {
    assume_held(mutex_);
    limit == engine::kUnlimited ? file_.add_row("limit,,,,")
                                : file_.add_row("limit,,", limit, ",,");
  });
}

void Recorder::on_paused(bool keeps_contents) noexcept {
  record([&] {
    assume_held(mutex_);
    file_.add_row("pause,,,,", keeps_contents ? "" : "drop");
    file_.flush();
  });
}

void Recorder::on_resumed() noexcept {
  record([&] {
    assume_held(mutex_);
    file_.add_row("resume,,,,");
  });
}

void Recorder::on_brought_home() noexcept {
  record([&] {
    assume_held(mutex_);
    file_.add_row("home,,,,");
  });
}

void Recorder::flush() noexcept {
  record([&] {
    assume_held(mutex_);
    file_.flush();
  });
}

// It looks at no timeline: at exit their driver may have gone.
void Recorder::end() noexcept {
  const engine::LockGuard lock(mutex_);
  if (file_.is_open()) file_.add_row("end,,,,");
  file_.close();
}

Recorder::Lane& Recorder::lane_of(Timeline& timeline) {
  if (timeline.slot() >= lanes_.size()) lanes_.resize(timeline.slot() + 1);
  std::unique_ptr<Lane>& lane = lanes_[timeline.slot()];
  if (lane == nullptr) [[unlikely]] {
    lane = std::make_unique<Lane>(
        Lane{timeline, timeline.is_host() ? "host" : std::to_string(timeline.slot())});
    write_waits(*lane);
  }
  return *lane;
}

// From the address, so that it takes no table of blocks, yet short enough that no spreadsheet
// rounds it.
std::uint64_t Recorder::id_of(Address address) {
  constexpr Address kArea = 64 * engine::kGiB;
  auto area = std::ranges::find(areas_, address / kArea);
  if (area == areas_.end()) area = areas_.insert(area, address / kArea);
  return ((static_cast<Address>(area - areas_.begin()) * kArea) + (address % kArea)) /
         engine::kMinAlignment;
}

void Recorder::move_to(CallSiteId site) {
  if (std::exchange(site_, site) == site) return;
  if (site == engine::kNoCallSite) return file_.add_row("at,,,,");
  if (site >= is_site_described_.size()) is_site_described_.resize(site + 1);
  if (!is_site_described_[site]) {
    is_site_described_[site] = true;
    const auto [place, source] = call_site(site);
    file_.add_row("site,", site, ",,,", as_field(place));
    if (!source.empty()) file_.add_row("source,", site, ",,,", as_field(source));
  }
  file_.add_row("at,", site, ",,,");
}

void Recorder::note_work(Lane& lane, Epoch epoch) {
  if (epoch <= std::max(lane.marked, lane.unmarked)) return;
  if (lane.unmarked != 0) mark(lane);
  lane.unmarked = epoch;
}

void Recorder::mark(Lane& lane) {
  lane.marked = std::exchange(lane.unmarked, 0);
  lane.marks.push_back({lane.marked, ++mark_count_});
  file_.add_row("mark,", mark_count_, ",,", lane.label, ",");
  if (lane.marks.size() % kMarksBetweenPolls == 0) {
    lane.timeline.close_late(lane.marks.back().epoch);
    lane.timeline.poll();
  }
}

// The one that covers the lane's frees up to `epoch`. Null if none of them is pending.
const Recorder::Mark* Recorder::newest_mark(Lane& lane, Epoch epoch) {
  if (lane.unmarked != 0 && lane.unmarked <= epoch) mark(lane);
  const auto later = std::ranges::upper_bound(lane.marks, epoch, {}, &Mark::epoch);
  return later != lane.marks.begin() ? &*std::prev(later) : nullptr;
}

void Recorder::catch_up(std::string_view how) {
  progress_seen_ = family_.progress();
  for (const std::unique_ptr<Lane>& lane : lanes_) {
    const Mark* const done = lane ? newest_mark(*lane, lane->timeline.finished()) : nullptr;
    if (done == nullptr) continue;
    const std::uint64_t id = done->id;
    file_.add_row("done,", id, ",,,", how);
    while (!lane->marks.empty() && lane->marks.front().id <= id) lane->marks.pop_front();
  }
  for (const std::unique_ptr<Lane>& lane : lanes_) {
    if (lane != nullptr) write_waits(*lane);
  }
}

void Recorder::write_waits(Lane& lane) {
  if (!lane.timeline.follows_any()) return;
  for (const engine::Fence fence : lane.timeline.followed()) {
    const std::size_t slot = fence.timeline->slot();
    if (slot >= lanes_.size() || lanes_[slot] == nullptr) continue;
    const Mark* const followed = newest_mark(*lanes_[slot], fence.epoch);
    if (followed != nullptr &&
        std::exchange(lane.awaited[lanes_[slot].get()], followed->id) != followed->id) {
      note_work(lane, lane.timeline.follows_since());
      file_.add_row("wait,", followed->id, ",,", lane.label, ",");
    }
  }
}

}  // namespace streampool::detail
