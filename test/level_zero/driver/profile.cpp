#include "test/level_zero/driver/profile.hpp"

#include <cstdlib>
#include <sstream>
#include <string>
#include <utility>

#include "test/level_zero/driver/rules.hpp"

namespace streampool::test::ze {
namespace {

constexpr Profile kOld = {.new_api = false,
                          .import = false,
                          .relaxed_limits = false,
                          .double_mapping = false,
                          .long_patterns = false,
                          .device_status = false};

constexpr std::pair<const char*, bool Profile::*> kSwitches[] = {
    {"new_api", &Profile::new_api},
    {"import", &Profile::import},
    {"relaxed_limits", &Profile::relaxed_limits},
    {"double_mapping", &Profile::double_mapping},
    {"long_patterns", &Profile::long_patterns},
    {"virtual_memory", &Profile::virtual_memory},
    {"peer_access", &Profile::peer_access},
    {"device_status", &Profile::device_status},
    {"mixed_caps", &Profile::mixed_caps},
    {"implicit_residency", &Profile::implicit_residency},
    {"overcommit_pages", &Profile::overcommit_pages},
    {"reuse_list_handles", &Profile::reuse_list_handles},
    {"verbose", &Profile::verbose},
};

void apply_word(const std::string& word, Profile& result) {
  if (word == "old" || word == "new") {
    result = word == "old" ? kOld : Profile();
    return;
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
