#include "pool/debug/reports.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstddef>
#include <functional>
#include <map>
#include <stdexcept>
#include <string_view>

#include "pool/base/log.hpp"

namespace streampool::engine {
namespace {

constexpr std::size_t kLeakingStacksShown = 20;

std::string counted(std::size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string name_of(const AllocationRecord& block) {
  return fmt::format("the block of {} at {:#x}{}", counted(block.extent.size, "byte"),
                     block.extent.address,
                     block.tag.empty() ? "" : fmt::format(" (\"{}\")", block.tag));
}

std::string_view name_of(Findings::Fault fault) {
  if (fault == Findings::Fault::kWriteAfterFree) return "write after free";
  return fault == Findings::Fault::kOverrun ? "overrun" : "underrun";
}

}  // namespace

std::string describe_stacks(const AllocationRecord& block) {
  return "\n  allocated at:" + describe(*block.allocation) +
         (block.free != nullptr ? "\n  freed at:" + describe(*block.free) : "");
}

void Findings::log(const std::string& occasion) const noexcept {
  logging_failure("writing a debug report", [&] {
    for (const Damaged& damaged : damaged_) {
      log_failure(name_of(damaged.fault), std::runtime_error(describe(damaged)));
    }
    if (!leaks_.empty()) log_failure("leak", std::runtime_error(describe_leaks(occasion)));
  });
}

std::string Findings::describe(const Damaged& damaged) {
  const auto& [span, byte_count] = damaged.damage;
  const auto first = static_cast<std::ptrdiff_t>(span.address - damaged.block.extent.address);
  const std::ptrdiff_t last = first + static_cast<std::ptrdiff_t>(span.size) - 1;
  return fmt::format("{} changed at {} of {}{}", counted(byte_count, "byte"),
                     first == last ? fmt::format("offset {}", first)
                                   : fmt::format("offsets {} to {}", first, last),
                     name_of(damaged.block), describe_stacks(damaged.block));
}

std::string Findings::describe_leaks(const std::string& occasion) const {
  struct Sum {
    std::size_t bytes = 0;
    std::size_t blocks = 0;
    const AllocationRecord* example = nullptr;

    void add(const AllocationRecord& block) {
      bytes += block.extent.size;
      ++blocks;
      if (example == nullptr) example = &block;
    }
    [[nodiscard]] std::string text() const {
      return counted(bytes, "byte") + " in " + counted(blocks, "block");
    }
  };
  Sum total;
  std::map<const CallStack*, Sum> by_stack;
  for (const AllocationRecord& block : leaks_) {
    total.add(block);
    by_stack[block.allocation].add(block);
  }
  std::vector<Sum> sums;
  sums.reserve(by_stack.size());
  for (const auto& [stack, sum] : by_stack) sums.push_back(sum);
  std::ranges::sort(sums, std::greater(), &Sum::bytes);

  std::string text = fmt::format("{} still live {}", total.text(), occasion);
  for (std::size_t index = 0; index < std::min(sums.size(), kLeakingStacksShown); ++index) {
    const Sum& sum = sums[index];
    text += fmt::format("\n  {}, such as {}, allocated at:{}", sum.text(), name_of(*sum.example),
                        engine::describe(*sum.example->allocation));
  }
  if (sums.size() > kLeakingStacksShown) {
    text += "\n  and less from " + counted(sums.size() - kLeakingStacksShown, "more stack");
  }
  return text;
}

}  // namespace streampool::engine
