// Programs for the oracle. Any part of one is a program too: a step that lacks what it names is
// skipped.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace streampool::oracle {

/// Each is followed by the fields of Step that it reads.
enum class Verb : std::uint8_t {
  kOpenDevice,    ///< device, size, way
  kOpenPool,      ///< pool, device, other (the MemoryKind), knobs, way, size (if external)
  kOpenQueue,     ///< queue, device, way. The last one in that place is destroyed.
  kRewrap,        ///< queue, way
  kEnablePeers,   ///<
  kSpread,        ///< size: so many threads share the steps from here on
  kAllocate,      ///< block, pool, queue, size, other (the alignment), touches, way
  kUse,           ///< block, queue, way
  kTag,           ///< block
  kFree,          ///< block, queue, touches, way
  kRecord,        ///< other (the event), queue
  kWait,          ///< other (the event), queue
  kQuery,         ///< other (the event)
  kRun,           ///< size (pieces of work), other (picks the queue)
  kStall,         ///< queue
  kResume,        ///<
  kSynchronize,   ///< queue, way
  kTrim,          ///< pool, size
  kLimit,         ///< pool, size
  kBudget,        ///< size
  kBeginCapture,  ///< queue
  kJoin,          ///< queue, other (a capturing queue that it waits for)
  kEndCapture,    ///< way
  kDropGraph,     ///< other
  kPausePool,     ///< pool, other (1 drops the contents)
  kResumePool,    ///< pool
  kBringHome,     ///< pool
  kAudit,         ///< pool
  kFail,          ///< way, size (chances that go by first), other (1 if it lasts)
  kLoseDevice,    ///<
};

enum class Way : std::uint8_t {
  kUsual,
  // Devices.
  kNoMapping,
  kMapsOnce,
  kFewAddresses,
  kBlockingFrees,
  kNoDeviceEvents,
  // Pools.
  kInBudget,
  kExternal,
  // Queues, which are usually owned.
  kWrapped,
  kRaw,
  kPerThread,
  kFramework,
  /// An allocation or a free with no queue.
  kSync,
  // How a free comes after the allocating queue's work, usually by Queue::wait.
  kHiddenWait,
  kDeclared,
  /// A use of which the pool is not told, as frameworks allow.
  kUndeclared,
  /// A synchronize of the queue's whole device.
  kWholeDevice,
  // Captures.
  kAbandoned,
  // Faults, usually of a driver call.
  kDriverMemory,
  kHostMemory,
};

inline constexpr std::size_t kDeviceCount = 2;
inline constexpr std::size_t kPoolCount = 4;
inline constexpr std::size_t kQueueCount = 90;
inline constexpr std::size_t kEventCount = 6;
inline constexpr std::size_t kBlockCount = 400;

struct Step {
  Verb verb = Verb::kRun;
  Way way = Way::kUsual;
  std::size_t device = 0;
  std::size_t pool = 0;
  std::size_t queue = 0;
  std::size_t block = 0;
  std::size_t other = 0;
  std::size_t size = 0;
  /// Whether the queue's work touches the block, just after an allocation or just before a free.
  std::size_t touches = 0;
  std::string knobs;

  friend bool operator==(const Step&, const Step&) = default;
};

using Program = std::vector<Step>;

/// A line for each step, without the fields that are 0.
std::string to_text(const Program& program);
/// Lines that start with # are comments.
Program parse(std::string_view text);
Program load(const std::string& path);

struct Recipe {
  std::uint64_t seed = 0;
  std::size_t length = 4000;
  /// One program in so many has them.
  std::size_t odds_of_threads = 8;
};
Program generate(const Recipe& recipe);

/// A short program that still fails.
Program shrink(Program program, const std::function<bool(const Program&)>& fails);

}  // namespace streampool::oracle
