// Makes the library's driver calls and host allocations fail. Each thread has a plan of its own.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <utility>

namespace streampool::oracle {

inline constexpr std::string_view kInjected = "an injected fault";

struct Faults {
  enum class Target : std::uint8_t {
    kNone,
    kDriverCall,
    /// A call that may say that memory has run out does so.
    kDriverMemory,
    kHostMemory,
  };

  static Faults& of_this_thread();
  /// Counts one chance for a fault, and says whether it strikes.
  bool strikes(Target chance);

  Target target = Target::kNone;
  /// How many chances go by first.
  std::size_t spared = 0;
  /// Whether, once it has struck, it goes on until the library returns.
  bool is_lasting = false;
  bool has_struck = false;
  /// The oracle and the simulated driver are spared.
  bool is_in_library = false;
};

/// Says for one scope whose code runs.
class Running {
 public:
  static Running library() { return Running(true); }
  static Running oracle() { return Running(false); }
  Running(const Running&) = delete;
  Running& operator=(const Running&) = delete;
  ~Running() { Faults::of_this_thread().is_in_library = was_in_library_; }

 private:
  explicit Running(bool is_library)
      : was_in_library_(std::exchange(Faults::of_this_thread().is_in_library, is_library)) {}

  const bool was_in_library_;
};

/// All that `operator new` has given and that has not been deleted.
std::int64_t live_host_allocations();

}  // namespace streampool::oracle
