// How much of some pools' free memory no trim can give back.
#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "driver.hpp"
#include "reservation.hpp"
#include "streampool/pool.hpp"

namespace streampool::pytorch {

struct Span {
  std::uintptr_t start = 0;
  std::uintptr_t end = 0;
};

inline constexpr std::size_t kSmallestPage = std::size_t{2} << 20;

/// What the driver takes back only as a whole: a mapped page, or a segment.
inline Span page_at(std::uintptr_t address) {
  using GetAttributes = int (*)(unsigned, const int*, void* const*, std::uintptr_t);
  static const auto get = driver_function<GetAttributes>("cuPointerGetAttributes");
  constexpr std::array kMappingStartAndSize{19, 18};
  std::uintptr_t start = 0;
  std::size_t size = 0;
  const std::array<void*, 2> answers{&start, &size};
  if (get != nullptr && get(2, kMappingStartAndSize.data(), answers.data(), address) == 0 &&
      size != 0) {
    return {start, start + size};
  }
  // Another thread has unmapped it.
  start = address / kSmallestPage * kSmallestPage;
  return {start, start + kSmallestPage};
}

/// The caller holds the allocator's lock.
class Fragments {
 public:
  /// A survey visits every block, and PyTorch asks for all statistics to read any one. So a program
  /// that keeps asking gets the last survey's figures.
  void survey_if_affordable(const std::vector<Pool>& pools) {
    const Clock::time_point now = Clock::now();
    if (now < paid_until_ && !is_outdated_) return;
    survey(pools);
    is_outdated_ = false;
    paid_until_ = std::max(paid_until_, now - kSavedTime) + (kTimePerSurvey * (Clock::now() - now));
  }
  void note_trim() { is_outdated_ = true; }

  void reset(void (Stat::*reset_one)()) {
    for (Stat* const stat : {&runs, &holes, &bytes}) (stat->*reset_one)();
  }

  /// Of adjacent reserved memory.
  Stat runs;
  /// Those that share a page with a live block, and their bytes in such pages.
  Stat holes;
  Stat bytes;

 private:
  using Clock = std::chrono::steady_clock;
  /// Surveys take a hundredth of the time, and quiet seconds pay for later ones.
  static constexpr int kTimePerSurvey = 100;
  static constexpr std::chrono::seconds kSavedTime{2};

  /// Where the blocks' memory lies, by address and with neighbours joined.
  static std::vector<Span> spans_of(const Snapshot& snapshot, bool has_live_blocks) {
    std::vector<Span> spans;
    const auto add = [&](const auto& part) {
      const auto start = reinterpret_cast<std::uintptr_t>(part.address);
      join(spans, {start, start + part.size});
    };
    for (const BlockInfo& block : snapshot.blocks) {
      if (block.state == BlockState::live && !has_live_blocks) continue;
      if (block.pieces.empty()) add(block);
      std::ranges::for_each(block.pieces, add);
    }
    std::ranges::sort(spans, {}, &Span::start);
    std::vector<Span> joined;
    for (const Span span : spans) join(joined, span);
    return joined;
  }
  static void join(std::vector<Span>& spans, Span next) {
    if (spans.empty() || spans.back().end != next.start) return spans.push_back(next);
    spans.back().end = next.end;
  }

  static std::size_t bytes_outside_whole_pages(Span hole) {
    const std::size_t size = hole.end - hole.start;
    if (size < kSmallestPage) return size;
    const Span first = page_at(hole.start);
    const Span last = page_at(hole.end - 1);
    const std::uintptr_t start = first.start == hole.start ? hole.start : first.end;
    const std::uintptr_t end = last.end == hole.end ? hole.end : last.start;
    return start < end ? size - (end - start) : size;
  }

  void survey(const std::vector<Pool>& pools) {
    std::size_t run_count = 0;
    std::size_t hole_count = 0;
    std::size_t held_bytes = 0;
    for (const Pool& pool : pools) {
      if (pool.is_paused()) continue;
      const Snapshot snapshot = pool.snapshot();
      run_count += spans_of(snapshot, /*has_live_blocks=*/true).size();
      for (const Span hole : spans_of(snapshot, /*has_live_blocks=*/false)) {
        const std::size_t held = bytes_outside_whole_pages(hole);
        hole_count += held != 0 ? 1 : 0;
        held_bytes += held;
      }
    }
    move_to(runs, run_count);
    move_to(holes, hole_count);
    move_to(bytes, held_bytes);
  }

  Clock::time_point paid_until_;
  bool is_outdated_ = true;
};

}  // namespace streampool::pytorch
