#include "test/report/browser.hpp"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <filesystem>
#include <stdexcept>
#include <system_error>
#include <utility>

namespace streampool::test {
namespace {

/// The descriptors on which Chromium reads and writes.
constexpr int kCommandsIn = 3;
constexpr int kRepliesOut = 4;

/// The ends lie above Chromium's two numbers, so that handing over one cannot close another.
std::array<int, 2> make_pipe() {
  std::array<int, 2> ends{};
  if (pipe(ends.data()) != 0) throw std::system_error(errno, std::generic_category(), "pipe");
  for (int& end : ends) close(std::exchange(end, fcntl(end, F_DUPFD_CLOEXEC, kRepliesOut + 1)));
  return ends;
}

}  // namespace

Browser::Browser() {
  const std::string home = testing::TempDir() + "browser";
  std::filesystem::create_directories(home);
  setenv("HOME", home.c_str(), 1);
  setenv("DBUS_SYSTEM_BUS_ADDRESS", "disabled:", 1);
  const std::string profile = "--user-data-dir=" + home;
  const std::array<const char*, 12> arguments = {
      "chromium", "--headless", "--remote-debugging-pipe", profile.c_str(), "--disable-gpu",
      // Its sandbox works neither for root nor inside Bazel's.
      "--no-sandbox",
      // The browser's own services stay off the network too.
      "--disable-background-networking", "--disable-component-update", "--no-proxy-server",
      "--host-resolver-rules=MAP * ~NOTFOUND", "about:blank", nullptr};

  const std::array<int, 2> commands = make_pipe();
  const std::array<int, 2> replies = make_pipe();
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, commands[0], kCommandsIn);
  posix_spawn_file_actions_adddup2(&actions, replies[1], kRepliesOut);
  const int error = posix_spawnp(&process_, arguments[0], &actions, nullptr,
                                 const_cast<char* const*>(arguments.data()), environ);
  posix_spawn_file_actions_destroy(&actions);
  close(commands[0]);
  close(replies[1]);
  if (error != 0) {
    close(commands[1]);
    close(replies[0]);
    throw std::system_error(error, std::generic_category(), "chromium");
  }
  commands_ = fdopen(commands[1], "w");
  replies_ = fdopen(replies[0], "r");

  const Json target = call("Target.createTarget", {{"url", "about:blank"}}).at("targetId");
  session_ =
      call("Target.attachToTarget", {{"targetId", target}, {"flatten", true}}).at("sessionId");
  for (const char* method : {"Page.enable", "Network.enable", "Log.enable"}) call(method);
}

Browser::~Browser() {
  std::fclose(commands_);  // Which tells it to quit.
  waitpid(process_, nullptr, 0);
  std::fclose(replies_);
}

void Browser::open(const std::string& path) {
  requests_.clear();
  complaints_.clear();
  const std::string address = "file://" + std::filesystem::absolute(path).string();
  const Json result = call("Page.navigate", {{"url", address}});
  if (result.contains("errorText")) throw std::runtime_error(address + ": " + result.dump());
  evaluate(R"js(new Promise(loaded => document.readyState == 'complete'
                                          ? loaded() : addEventListener('load', () => loaded())))js");
}

Browser::Json Browser::evaluate(const std::string& expression) {
  const Json reply =
      call("Runtime.evaluate",
           {{"expression", expression}, {"returnByValue", true}, {"awaitPromise", true}});
  if (reply.contains("exceptionDetails")) throw std::runtime_error(reply.dump());
  return reply.at("result").value("value", Json());
}

Browser::Json Browser::call(const std::string& method, const Json& parameters) {
  Json command = {{"id", ++last_id_}, {"method", method}, {"params", parameters}};
  if (!session_.empty()) command["sessionId"] = session_;
  const std::string text = command.dump();
  std::fwrite(text.c_str(), 1, text.size() + 1, commands_);  // A NUL ends each message.
  std::fflush(commands_);

  Json reply = receive();
  while (reply.value("id", 0) != last_id_) reply = receive();
  if (reply.contains("error")) throw std::runtime_error(method + ": " + reply.dump());
  return reply.at("result");
}

Browser::Json Browser::receive() {
  std::string text;
  for (int byte = std::getc(replies_); byte != 0; byte = std::getc(replies_)) {
    if (byte == EOF) throw std::runtime_error("Chromium has quit");
    text += static_cast<char>(byte);
  }
  Json message = Json::parse(text);
  const std::string event = message.value("method", "");
  if (event == "Network.requestWillBeSent")
    requests_.push_back(message["params"]["request"]["url"]);
  if (event == "Log.entryAdded") complaints_.push_back(message["params"]["entry"]["text"]);
  return message;
}

}  // namespace streampool::test
