#pragma once

#include <sys/types.h>

#include <cstdio>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

namespace streampool::test {

/// A tab of headless Chromium, driven by the DevTools protocol over a pair of pipes.
class Browser {
 public:
  using Json = nlohmann::json;

  /// Throws std::system_error if Chromium cannot be started.
  Browser();
  Browser(const Browser&) = delete;
  Browser& operator=(const Browser&) = delete;
  ~Browser();

  /// Returns once the file has loaded.
  void open(const std::string& path);
  /// The value of a JavaScript expression in the page.
  Json evaluate(const std::string& expression);
  /// The result of one of the protocol's methods.
  Json call(const std::string& method, const Json& parameters = Json::object());

  /// Every address that the page has asked for, its own included.
  [[nodiscard]] const std::vector<std::string>& requests() const { return requests_; }
  /// What the browser has logged about the page, such as a load that it blocked.
  [[nodiscard]] const std::vector<std::string>& complaints() const { return complaints_; }

 private:
  Json receive();

  pid_t process_ = 0;
  std::FILE* commands_ = nullptr;
  std::FILE* replies_ = nullptr;
  std::string session_;
  int last_id_ = 0;
  std::vector<std::string> requests_;
  std::vector<std::string> complaints_;
};

}  // namespace streampool::test
