#include "pool/debug/call_stack.hpp"
#include "pool/base/mutex.hpp"

#include <cxxabi.h>
#include <dlfcn.h>
#include <execinfo.h>
#include <fmt/core.h>
#include <link.h>

#include <array>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <set>
#include <string_view>

#include "pool/base/fork.hpp"

namespace streampool::engine {
namespace {

constexpr int kMaxFrames = 40;

std::string demangled(const char* name) {
  // A C function's short name may also be that of a type.
  if (!std::string_view(name).starts_with("_Z")) return name;
  const std::unique_ptr<char, void (*)(void*)> plain(
      abi::__cxa_demangle(name, nullptr, nullptr, nullptr), std::free);
  return plain != nullptr ? plain.get() : name;
}

}  // namespace

const CallStack& this_call_stack() {
  struct Depot {
    Mutex mutex;
    std::set<CallStack> stacks SP_GUARDED_BY(mutex);
  };
  auto& depot = one_per_process<Depot>();
  std::array<void*, kMaxFrames> frames{};
  const int count = backtrace(frames.data(), kMaxFrames);
  const LockGuard lock(depot.mutex);
  return *depot.stacks.emplace(frames.begin(), frames.begin() + count).first;
}

std::string describe(const CallStack& stack) {
  std::string text;
  int number = 0;
  for (void* const frame : stack) {
    // Inside the call, since what follows it may be of another line or function.
    const auto call = reinterpret_cast<std::uintptr_t>(frame) - 1;
    Dl_info symbol{};
    void* module = nullptr;
    if (dladdr1(reinterpret_cast<void*>(call), &symbol, &module, RTLD_DL_LINKMAP) == 0) {
      text += fmt::format("\n    #{} {:#x}", number++, call);
      continue;
    }
    const std::string_view file = symbol.dli_fname;
    const bool is_preamble = file.find("libstreampool.so") != std::string_view::npos ||
                             file.find("libasan.so") != std::string_view::npos;
    if (number == 0 && is_preamble) continue;
    text += fmt::format("\n    #{} {}({}+{:#x})", number++,
                        symbol.dli_sname != nullptr ? demangled(symbol.dli_sname) + " " : "", file,
                        call - static_cast<const link_map*>(module)->l_addr);
  }
  return text;
}

}  // namespace streampool::engine
