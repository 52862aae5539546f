#include "test/level_zero/driver/profile.hpp"

#include <cstdlib>
#include <sstream>
#include <string>
#include <utility>

#include "test/level_zero/driver/rules.hpp"

namespace streampool::test::ze {
namespace {

constexpr std::pair<const char*, Profile> kProfiles[] = {
    {"new", {}},
    {"old",
     {.new_api = false,
      .virtual_memory = false,
      .peer_residency = false,
      .device_status = false,
      .staged_copies = false,
      .host_copies = false}},
    {"ideal",
     {.staged_copies = false,
      .host_copies = false,
      .double_mapping = true,
      .access_rights = true,
      .peer_mappings = true}},
    {"bare",
     {.new_api = false,
      .import = false,
      .relaxed_limits = false,
      .long_patterns = false,
      .virtual_memory = false,
      .peer_access = false,
      .device_status = false,
      .staged_copies = false,
      .host_copies = false}},
};

constexpr std::pair<const char*, bool Profile::*> kSwitches[] = {
    {"new_api", &Profile::new_api},
    {"import", &Profile::import},
    {"relaxed_limits", &Profile::relaxed_limits},
    {"long_patterns", &Profile::long_patterns},
    {"virtual_memory", &Profile::virtual_memory},
    {"peer_access", &Profile::peer_access},
    {"peer_residency", &Profile::peer_residency},
    {"device_status", &Profile::device_status},
    {"staged_copies", &Profile::staged_copies},
    {"host_copies", &Profile::host_copies},
    {"double_mapping", &Profile::double_mapping},
    {"access_rights", &Profile::access_rights},
    {"peer_mappings", &Profile::peer_mappings},
    {"large", &Profile::large},
    {"mixed_caps", &Profile::mixed_caps},
    {"implicit_residency", &Profile::implicit_residency},
    {"overcommit_pages", &Profile::overcommit_pages},
    {"reuse_list_handles", &Profile::reuse_list_handles},
    {"verbose", &Profile::verbose},
};

void apply_word(const std::string& word, Profile& result) {
  for (const auto& [name, whole] : kProfiles) {
    if (word == name) {
      result = whole;
      return;
    }
  }
  const bool is_on = !word.starts_with("no_");
  for (const auto& [name, field] : kSwitches) {
    if (word.substr(is_on ? 0 : 3) == name) {
      result.*field = is_on;
      return;
    }
  }
  die(("ZE_TEST_DRIVER_PROFILE holds an unknown word: " + word).c_str());
}

Profile read_profile() {
  Profile result;
  const char* text = std::getenv("ZE_TEST_DRIVER_PROFILE");
  std::istringstream words(text == nullptr ? "" : text);
  for (std::string word; std::getline(words, word, ',');) apply_word(word, result);
  return result;
}

}  // namespace

const Profile& profile() {
  static const Profile result = read_profile();
  return result;
}

}  // namespace streampool::test::ze
