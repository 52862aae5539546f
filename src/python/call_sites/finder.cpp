#include "src/python/call_sites/finder.h"

#include <pthread.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <climits>
#include <exception>
#include <filesystem>
#include <fstream>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <system_error>
#include <unordered_map>
#include <utility>
#include <vector>

#include "src/python/call_sites/frames.hpp"
#include "streampool/call_sites.hpp"

namespace streampool::python {
namespace {

/// Never freed, since other threads may be reading it. Each keeps the one before, for leak
/// checkers.
struct Configuration {
  const FrameLayout& layout;
  std::vector<std::pair<std::string, int>> rules;
  const Configuration* earlier = nullptr;
};

constinit std::atomic<const Configuration*> configuration{nullptr};
constinit std::atomic<CallSiteId> backward_site{no_call_site};

std::string to_utf8(std::u32string text) {
  const auto is_surrogate = [](char32_t code) { return code >= 0xD800 && code <= 0xDFFF; };
  std::ranges::replace_if(text, is_surrogate, U'\uFFFD');
  return std::filesystem::path(text).string();
}

/// Empty if there is no such file, as for `python -c`.
std::string read_line(const std::string& path, int line) {
  if (std::error_code missing; !std::filesystem::is_regular_file(path, missing)) return {};
  std::ifstream file(path);
  while (--line > 0) file.ignore(std::numeric_limits<std::streamsize>::max(), '\n');
  std::string text;
  std::getline(file, text);
  return text;
}

/// None unless the caller is one of autograd's threads, and a backward pass is under way.
CallSiteId borrowed_site() {
  thread_local const bool is_autograd_thread = [] {
    std::array<char, 16> name{};
    pthread_getname_np(pthread_self(), name.data(), name.size());
    return std::string_view(name.data()).starts_with("pt_autograd");
  }();
  return is_autograd_thread ? backward_site.load() : no_call_site;
}

/// One thread's. It remembers what it has seen, and needs no lock for that.
class Finder {
 public:
  CallSiteId find(const Configuration& current) {
    if (std::exchange(configuration_, &current) != &current || files_.size() > kMaxFiles) {
      files_.clear();
    }
    std::optional<Frame> best;
    int best_rank = INT_MAX;
    for (Frame frame = Frame::innermost(current.layout); frame; frame = frame.caller()) {
      File& file = file_of(frame);
      if (file.rank >= best_rank) continue;
      if (file.rank != 0) {
        best = frame;
        best_rank = file.rank;
      } else if (const CallSiteId site = site_of(frame, file)) {
        return site;
      }
    }
    if (const CallSiteId site = borrowed_site()) return site;
    return best ? site_of(*best, file_of(*best)) : no_call_site;
  }

 private:
  /// Generated code may bring new names without end.
  static constexpr std::size_t kMaxFiles = 4096;

  struct Line {
    std::u32string function;
    CallSiteId site = no_call_site;
  };
  struct File {
    std::u32string name;
    int rank = 0;
    std::unordered_map<int, Line> lines;
  };

  // With no GIL it can keep no object alive, so a name's address is only a hint.
  File& file_of(const Frame& frame) {
    copy_text(frame.file_name(), text_);
    File& file = files_[frame.file_name()];
    if (file.name != text_) file = {text_, rank_of(to_utf8(text_))};
    return file;
  }

  [[nodiscard]] int rank_of(std::string_view name) const {
    for (const auto& [fragment, rank] : configuration_->rules) {
      if (name.find(fragment) != std::string_view::npos) return rank;
    }
    return 0;
  }

  CallSiteId site_of(const Frame& frame, File& file) {
    const int number = frame.line();
    if (number < 1) return no_call_site;
    copy_text(frame.function_name(), text_);
    Line& line = file.lines[number];
    if (line.site == no_call_site || line.function != text_) {
      const std::string path = to_utf8(file.name);
      line = {text_,
              register_call_site(path + ':' + std::to_string(number) + " in " + to_utf8(text_),
                                 read_line(path, number))};
    }
    return line.site;
  }

  const Configuration* configuration_ = nullptr;
  std::unordered_map<const void*, File> files_;
  std::u32string text_;
};

}  // namespace
}  // namespace streampool::python

namespace python = streampool::python;

bool finder_configure(int python_minor, const FinderRule* rules, size_t rule_count) try {
  const python::FrameLayout* const layout = python::frame_layout(python_minor);
  if (layout == nullptr) return false;
  auto next = std::make_unique<python::Configuration>(
      python::Configuration{.layout = *layout, .earlier = python::configuration});
  for (const auto& [fragment, rank] : std::span(rules, rule_count)) {
    next->rules.emplace_back(fragment, rank);
  }
  python::configuration = next.release();
  return true;
} catch (const std::exception&) {
  return false;
}

uint32_t finder_find() try {
  const python::Configuration& current = *python::configuration;
  // A thread that is ending has no frames, and may have no Finder any more.
  if (!python::Frame::innermost(current.layout)) return python::borrowed_site();
  thread_local python::Finder finder;
  return finder.find(current);
} catch (const std::exception&) {
  return streampool::no_call_site;  // The block is worth more than its line.
}

void finder_set_backward_site(uint32_t site) { python::backward_site = site; }
