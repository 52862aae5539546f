#include "src/base/call_site_table.hpp"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "pool/base/mutex.hpp"
#include "src/base/errors.hpp"
#include "streampool/call_sites.hpp"

namespace streampool {
namespace {

static_assert(no_call_site == engine::kNoCallSite);

// A trace's limits, so that every recording can be read.
constexpr std::size_t kMaxTextBytes = 256;
constexpr std::size_t kMaxSites = 1'000'000;

constexpr std::string_view kEllipsis = "...";

struct Table {
  std::map<std::pair<std::string, std::string>, CallSiteId> ids;
  /// By id, from 1. The texts are the keys above.
  std::vector<CallSite> sites;
};

constinit engine::Mutex mutex;
/// Never destroyed: pools allocate during exit too.
constinit Table* table SP_GUARDED_BY(mutex) = nullptr;
constinit std::atomic<CallSiteId> site_count{0};
constinit std::atomic<engine::CallSiteFinder> program_callback{nullptr};

// A forked child keeps the table, since its callback remembers the numbers.
[[gnu::constructor(101)]] void hold_across_forks() {
  const auto unlock = []() SP_NO_LOCK_ANALYSIS { mutex.unlock(); };
  pthread_atfork([]() SP_NO_LOCK_ANALYSIS { mutex.lock(); }, unlock, unlock);
}

bool continues_character(char byte) { return (static_cast<unsigned char>(byte) & 0xC0) == 0x80; }

/// On one line, with no space at either end.
std::string tidy(std::string_view text) {
  std::string line(text);
  std::ranges::replace_if(
      line, [](unsigned char byte) { return byte < ' ' || byte == 0x7F; }, ' ');
  line.erase(line.find_last_not_of(' ') + 1);
  return line.erase(0, line.find_first_not_of(' '));
}

std::string keep_start(std::string text) {
  if (text.size() <= kMaxTextBytes) return text;
  std::size_t end = kMaxTextBytes - kEllipsis.size();
  while (end > 0 && continues_character(text[end])) --end;
  return text.erase(end).append(kEllipsis);
}

std::string keep_end(std::string text) {
  if (text.size() <= kMaxTextBytes) return text;
  std::size_t start = text.size() - (kMaxTextBytes - kEllipsis.size());
  while (start < text.size() && continues_character(text[start])) ++start;
  return text.replace(0, start, kEllipsis);
}

CallSiteId ask_program() {
  const engine::CallSiteFinder callback = program_callback;
  const CallSiteId site = callback != nullptr ? callback() : no_call_site;
  return site <= site_count ? site : no_call_site;
}

}  // namespace

engine::CallSiteFinder detail::call_site_finder() {
  return program_callback != nullptr ? ask_program : nullptr;
}

CallSiteId register_call_site(std::string_view place, std::string_view source) {
  std::pair texts(keep_end(tidy(place)), keep_start(tidy(source)));
  if (texts.first.empty()) detail::reject_argument("the call site's place is empty");
  const engine::LockGuard lock(mutex);
  if (table == nullptr) table = new Table;
  if (const auto known = table->ids.find(texts); known != table->ids.end()) return known->second;
  if (site_count == kMaxSites) detail::reject_argument("there are a million call sites already");
  // First, so that no entry is left without its number.
  table->sites.resize(site_count + 1);
  const auto& [kept, id] = *table->ids.emplace(std::move(texts), site_count + 1).first;
  table->sites.back() = {kept.first, kept.second};
  return site_count = id;
}

CallSite call_site(CallSiteId site) {
  if (site == no_call_site || site > site_count) return {"", ""};
  const engine::LockGuard lock(mutex);
  return table->sites[site - 1];
}

void set_call_site_callback(CallSiteId (*callback)()) { program_callback = callback; }

}  // namespace streampool
