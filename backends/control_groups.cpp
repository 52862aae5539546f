#include "backends/control_groups.hpp"

#include <fstream>

namespace streampool {
namespace {

/// Each line of the file is like "4:cpu,cpuacct:/jobs/ours".
std::string own_group(const std::string& root, std::string_view controller) {
  const std::string wanted = ',' + std::string(controller) + ',';
  std::ifstream groups(root + "/proc/self/cgroup");
  std::string number;
  std::string controllers;
  std::string path;
  while (std::getline(groups, number, ':') && std::getline(groups, controllers, ':') &&
         std::getline(groups, path)) {
    if ((',' + controllers + ',').find(wanted) != std::string::npos) return path;
  }
  return "";
}

}  // namespace

std::vector<std::string> control_group_folders(const std::string& root,
                                               std::string_view controller) {
  std::string mount = root + "/sys/fs/cgroup";
  if (!controller.empty()) mount.append("/").append(controller);
  // A container may see only this topmost folder.
  std::vector folders{mount};
  for (std::string group = own_group(root, controller); group.starts_with('/') && group != "/";
       group.erase(group.rfind('/'))) {
    folders.push_back(mount + group);
  }
  return folders;
}

}  // namespace streampool
