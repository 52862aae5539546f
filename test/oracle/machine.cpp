#include "test/oracle/machine.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdio>
#include <exception>
#include <new>
#include <string_view>
#include <thread>
#include <utility>

#include "src/base/access.hpp"
#include "src/base/memory_kind.hpp"
#include "src/runtime/device_registry.hpp"
#include "src/runtime/pool_state.hpp"
#include "test/oracle/spy.hpp"

namespace streampool::oracle {
namespace {

constexpr std::size_t kHostBytes = 2 * engine::kGiB;

/// What the library has logged on this thread. It is taken from stderr, where the library writes
/// when it has no memory for a callback's message.
constinit thread_local std::array<char, 800> logged{};

class LogCapture {
 public:
  LogCapture() { (void)std::setvbuf(stderr, nullptr, _IONBF, 0); }
  LogCapture(const LogCapture&) = delete;
  LogCapture& operator=(const LogCapture&) = delete;
  ~LogCapture() { (void)std::fclose(std::exchange(stderr, original_)); }

 private:
  static ssize_t write(void* /*cookie*/, const char* text, std::size_t size) {
    const std::size_t used = std::string_view(logged.data()).size();
    logged.at(used +
              std::string_view(text, size).copy(&logged.at(used), logged.size() - 1 - used)) = 0;
    return static_cast<ssize_t>(size);
  }

  FILE* const original_ = std::exchange(stderr, fopencookie(nullptr, "w", {.write = write}));
};

Faults::Target target_of(Way way) {
  if (way == Way::kHostMemory) return Faults::Target::kHostMemory;
  return way == Way::kDriverMemory ? Faults::Target::kDriverMemory : Faults::Target::kDriverCall;
}

/// What the library has to say, to its caller or in the log, once such a fault has struck.
std::string_view cause_of(Faults::Target target) {
  if (target == Faults::Target::kHostMemory) return "bad_alloc";
  return target == Faults::Target::kDriverCall ? kInjected : "";
}

}  // namespace

std::optional<Pool> PoolRecord::handle() {
  const std::lock_guard lock(mutex);
  return unless_dropped;
}

Machine::Machine()
    : simulated_(std::make_shared<sim::Family>(kHostBytes)),
      family_(detail::DeviceFamily::open(Backend::sim)) {}

Machine::~Machine() = default;

Machine::Outcome Machine::call(const std::function<void()>& library, const Intent& intent) {
  Intent::of_this_thread() = intent;
  logged.front() = 0;
  operations_.fetch_add(1, std::memory_order_relaxed);
  Outcome outcome = Outcome::kDone;
  std::string said;
  try {
    const Running running = Running::library();
    library();
  } catch (const OutOfMemory&) {
    outcome = Outcome::kOutOfMemory;
  } catch (const std::exception& failure) {
    outcome = Outcome::kFault;
    said = failure.what();
  }
  Intent::of_this_thread() = {};
  said += logged.data();
  const std::size_t notice = said.find("streampool: overflow: ");
  if (notice != std::string::npos && said.find("has no room", notice) < said.find('\n', notice)) {
    said.erase(notice, said.find('\n', notice) + 1 - notice);
  }

  Faults& faults = Faults::of_this_thread();
  if (faults.has_struck) {
    count(&Tally::faults);
    const std::string_view cause = cause_of(std::exchange(faults, {}).target);
    if (oracle_.is_device_lost) return outcome == Outcome::kDone ? outcome : Outcome::kFault;
    // Out-of-memory would promise that nothing has changed.
    const bool is_move_unfinished = said.find("a page that has moved") != std::string::npos;
    if (cause.empty() ? !said.empty() && !is_move_unfinished
                      : said.find(cause) == std::string::npos) {
      oracle_.report("a fault was not reported by its cause: " + said);
    }
    return outcome == Outcome::kDone ? outcome : Outcome::kFault;
  }
  const bool tells_of_loss = oracle_.is_device_lost && said.find(kInjected) != std::string::npos;
  if (!said.empty() && !tells_of_loss) {
    oracle_.report("a valid call failed: " + said);
  }
  return outcome;
}

void Machine::count(std::uint64_t Tally::*what, std::uint64_t amount) {
  oracle_.consult([&] { tally_.*what += amount; });
}

void Machine::open_device(const Step& step) {
  DeviceRecord& device = devices_.at(step.device);
  if (device.handle || is_spread_) return;
  sim::Hardware hardware{.can_map = step.way != Way::kNoMapping,
                         .maps_twice = step.way != Way::kMapsOnce,
                         .blocks_to_deallocate = step.way == Way::kBlockingFrees,
                         .blocks_to_record_all = step.way == Way::kNoDeviceEvents};
  device.way = step.way;
  if (step.size != 0) hardware.memory_bytes = step.size;
  if (step.way == Way::kFewAddresses) hardware.largest_reservation = 16 * engine::kMiB;
  device.simulated =
      std::make_unique<sim::Device>(hardware, static_cast<int>(step.device), simulated_);
  std::unique_ptr<engine::Backend> spy = spy_on(*device.simulated, oracle_);
  call([&] {
    detail::DeviceState& state = family_->add(std::move(spy));
    device.handle = detail::Access::handle<Device>(state.share());
    device.driver = &state.backend();
  });
}

void Machine::open_pool(const Step& step) {
  const DeviceRecord& device = devices_.at(step.device);
  if (!device.handle) return;
  PoolRecord* pool = nullptr;
  oracle_.consult([&] {
    pool = &all_pools_.emplace_back();
    pool->number = all_pools_.size();
  });
  pool->device = step.device;
  pool->kind = static_cast<MemoryKind>(step.other);
  pool->way = step.way;
  pool->knobs = step.knobs;
  const Intent intent{.pool = pool->number, .limit = no_limit};
  if (step.way == Way::kExternal) {
    Intent::of_this_thread() = intent;
    const auto start = device.driver->memory_of(detail::to_engine(pool->kind))->allocate(step.size);
    if (!start) return;
    pool->external = {*start, step.size};
  }
  const auto open = [&] {
    if (step.way == Way::kInBudget) return Pool(*device.handle, pool->kind, budget_, step.knobs);
    if (step.way != Way::kExternal) return Pool(*device.handle, pool->kind, step.knobs);
    return Pool::over(*device.handle, pool->kind, reinterpret_cast<void*>(pool->external.address),
                      step.size, step.knobs);
  };
  if (call([&] { pool->unless_dropped = open(); }, intent) != Outcome::kDone) return;
  pool->limit = pool->unless_dropped->limit();
  pool->overflow =
      detail::Access::state(*pool->unless_dropped)->engine().core().settings().overflow;
  if (PoolRecord* const last = pools_.at(step.pool).exchange(pool)) drop_pool(*last);
}

void Machine::drop_pool(PoolRecord& pool) {
  std::optional<Pool> handle = pool.handle();
  if (!handle) return;
  const PoolStats stats = handle->stats();
  count(&Tally::stitches, stats.stitches);
  count(&Tally::moves, detail::Access::state(*handle)->engine().core().mapper().moves());
  count(&Tally::waits, stats.waits);
  {
    const std::lock_guard lock(pool.mutex);
    pool.unless_dropped.reset();
  }
  call([&] { handle.reset(); });
}

void Machine::change_pool(const Step& step) {
  PoolRecord* const pool = pools_.at(step.pool);
  if (pool == nullptr) return;
  if (step.verb == Verb::kAudit) return audit(*pool);
  if (step.verb == Verb::kResumePool) return resume_pool(*pool);
  if (step.verb == Verb::kBringHome) return bring_home(*pool);
  // An allocation on another thread could go by either limit.
  if (step.verb == Verb::kLimit && (is_spread_ || pool->way == Way::kExternal)) return;
  call([&] {
    const std::optional<Pool> handle = pool->handle();
    if (!handle) return;
    if (step.verb == Verb::kTrim) return (void)handle->trim_to(step.size);
    pool->limit = step.size;
    handle->set_limit(step.size);
  });
}

void Machine::enable_peers() {
  const std::optional<Device>& first = devices_[0].handle;
  const std::optional<Device>& second = devices_[1].handle;
  bool are_peers = false;
  if (!first || !second) return;
  call([&] { are_peers = first->can_access_peer(*second) && second->can_access_peer(*first); });
  if (are_peers && call([&] { first->enable_peer_access(*second); }) == Outcome::kDone &&
      call([&] { second->enable_peer_access(*first); }) == Outcome::kDone) {
    are_peers_enabled_ = true;
  }
}

void Machine::take(const Step& step) {
  switch (step.verb) {
    case Verb::kOpenDevice:
      return open_device(step);
    case Verb::kOpenPool:
      return open_pool(step);
    case Verb::kOpenQueue:
    case Verb::kRewrap:
      return open_queue(step);
    case Verb::kEnablePeers:
      return enable_peers();
    case Verb::kSpread:
      return;
    case Verb::kAllocate:
      return allocate(step);
    case Verb::kUse:
    case Verb::kTag:
      return use(step);
    case Verb::kFree:
      return free(step);
    case Verb::kRecord:
    case Verb::kWait:
    case Verb::kQuery:
      return use_event(step);
    case Verb::kRun:
      return oracle_.consult([&] {
        for (std::size_t left = step.size; left > 0; --left)
          simulated_->scheduler().step(step.other);
      });
    case Verb::kStall:
      return stall(step);
    case Verb::kResume:
      return resume();
    case Verb::kSynchronize:
      return synchronize(step);
    case Verb::kPausePool:
      return pause_pool(step);
    case Verb::kResumePool:
    case Verb::kBringHome:
    case Verb::kTrim:
    case Verb::kLimit:
    case Verb::kAudit:
      return change_pool(step);
    case Verb::kBudget:
      return (void)call([&] { budget_.set_limit(step.size); });
    case Verb::kBeginCapture:
      return begin_capture(step);
    case Verb::kJoin:
      return join(step);
    case Verb::kEndCapture:
      return end_capture(step);
    case Verb::kDropGraph:
      return drop_graph(step);
    case Verb::kFail:
      oracle_.has_seen_fault = true;
      Faults::of_this_thread() = {
          .target = target_of(step.way), .spared = step.size, .is_lasting = step.other != 0};
      return;
    case Verb::kLoseDevice:
      oracle_.has_seen_fault = true;
      oracle_.is_device_lost = true;
      return;
  }
}

void Machine::spread() {
  resume();
  is_spread_ = true;
  oracle_.is_yielding = true;
}

void Machine::finish() {
  Faults::of_this_thread() = {};
  is_spread_ = false;
  resume();
  end_capture({});
  while (!capturing_.take()->graphs.empty()) drop_graph({});
  for (PoolRecord& pool : all_pools_) audit(pool);
  for (std::size_t block = 0; block < kBlockCount; ++block) {
    free({.verb = Verb::kFree, .way = Way::kSync, .block = block});
  }
  for (auto& event : events_) call([&] { event.take()->reset(); });
  for (Slot<Lane>& lane : lanes_) close_queue(*lane.take());

  // The first trim may record the events that the second finds finished.
  for (PoolRecord& pool : all_pools_) {
    const std::optional<Pool> handle = pool.handle();
    if (!handle) continue;
    resume_pool(pool);
    call([&] { handle->trim(); });
    oracle_.consult([&] { simulated_->scheduler().pause({}); });
    call([&] { handle->trim(); });
    const PoolStats stats = handle->stats();
    oracle_.consult([&] {
      const std::size_t held = oracle_.bytes.bytes_of(pool.number) +
                               oracle_.bytes.bytes_of(pool.number + Bytes::kOverflow);
      if (held > pool.external.size && !oracle_.is_device_lost) {
        throw Finding(fmt::format(
            "a trim left memory in an idle pool: it counts {} allocated, {} pending, {} reserved",
            stats.allocated_bytes, stats.pending_bytes, stats.reserved_bytes));
      }
    });
  }
  close_all();
  tally_.operations = operations_;
}

void Machine::close_all() {
  for (PoolRecord& pool : all_pools_) drop_pool(pool);
  for (DeviceRecord& device : devices_) call([&] { device.handle.reset(); });
  call([&] { family_.reset(); });
  if (oracle_.is_device_lost) return;
  const auto externals = static_cast<std::size_t>(std::ranges::count_if(
      all_pools_, [](const PoolRecord& pool) { return pool.external.size != 0; }));
  const std::string left =
      fmt::format("{} pages, {} reservations, {} queues and {} events",
                  oracle_.bytes.pages().size() - externals, oracle_.reservation_count,
                  oracle_.order.queue_count(), oracle_.order.event_count());
  if (left.find_first_of("123456789") != std::string::npos) oracle_.report("leaked " + left);
}

Result run(const Program& program) {
  const LogCapture capture;
  const auto machine = std::make_unique<Machine>();
  std::atomic<std::size_t> next{0};
  const auto take_steps_before = [&](std::size_t end) {
    for (std::size_t index = 0; !machine->oracle().has_finding() && (index = next++) < end;) {
      machine->take(program[index]);
    }
  };
  const auto spread = std::ranges::find(program, Verb::kSpread, &Step::verb);
  take_steps_before(static_cast<std::size_t>(spread - program.begin()));
  if (spread != program.end()) {
    machine->spread();
    std::vector<std::jthread> threads(spread->size);
    for (std::jthread& thread : threads) thread = std::jthread(take_steps_before, program.size());
  }
  machine->finish();
  return {machine->oracle().finding(), machine->tally()};
}

}  // namespace streampool::oracle
