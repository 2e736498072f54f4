#include "base/machine.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <vector>

#include "base/text.h"

namespace lazuli {
namespace {

using Path = std::filesystem::path;

/// 0 for a file that is missing, or that spells "no limit" as "max" or -1.
int64_t number_in(const Path& file, int position = 0) {
  std::ifstream words(file);
  int64_t number = 0;
  for (int i = 0; i <= position; ++i) words >> number;
  return words ? std::max<int64_t>(number, 0) : 0;
}

bool lists(const std::string& names, const std::string& name) {
  return text(',', names, ',').find(text(',', name, ',')) != std::string::npos;
}

/// The process's group in the hierarchy of a controller. Version 2 has one, for the empty name.
Path group_of(const std::string& root, const std::string& controller) {
  std::ifstream lines(root + "/proc/self/cgroup");
  for (std::string number, controllers, group; std::getline(lines, number, ':') &&
                                               std::getline(lines, controllers, ':') &&
                                               std::getline(lines, group);) {
    if (lists(controllers, controller)) return group;
  }
  return "/";
}

/// The folders of that group and of the parents that can be seen.
std::vector<Path> folders_of(const std::string& root, const std::string& controller) {
  std::vector<Path> folders;
  std::ifstream mounts(root + "/proc/self/mountinfo");
  for (std::string line; std::getline(mounts, line);) {
    std::istringstream fields(line);
    std::string skipped, top, place, type, options;
    fields >> skipped >> skipped >> skipped >> top >> place;
    while (fields >> skipped && skipped != "-") continue;
    fields >> type >> skipped >> options;
    if (controller.empty() ? type != "cgroup2" : type != "cgroup" || !lists(options, controller))
      continue;
    folders.emplace_back(root + place);
    for (const Path& step : group_of(root, controller).lexically_relative(top)) {
      if (step == "..") break;
      folders.push_back(folders.back() / step);
    }
  }
  return folders;
}

const ContainerLimits& own_limits() {
  static const ContainerLimits limits = ContainerLimits::read("");
  return limits;
}

}  // namespace

ContainerLimits ContainerLimits::read(const std::string& root) {
  ContainerLimits limits;
  const auto limit_bytes = [&](int64_t bytes) {
    if (bytes > 0) limits.bytes = std::min(limits.bytes, bytes);
  };
  const auto limit_cores = [&](int64_t quota, int64_t period) {
    if (quota > 0 && period > 0) limits.cores = std::min(limits.cores, (quota - 1) / period + 1);
  };
  for (const Path& folder : folders_of(root, "")) {
    limit_bytes(number_in(folder / "memory.max"));
    limit_bytes(number_in(folder / "memory.high"));
    limit_cores(number_in(folder / "cpu.max"), number_in(folder / "cpu.max", 1));
  }
  for (const Path& folder : folders_of(root, "memory"))
    limit_bytes(number_in(folder / "memory.limit_in_bytes"));
  for (const Path& folder : folders_of(root, "cpu"))
    limit_cores(number_in(folder / "cpu.cfs_quota_us"), number_in(folder / "cpu.cfs_period_us"));
  return limits;
}

int64_t usable_memory() {
  static const int64_t bytes =
      std::min<int64_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE), own_limits().bytes);
  return bytes;
}

int64_t core_quota() { return own_limits().cores; }

int64_t mapping_count() {
  std::ifstream lines("/proc/self/maps");
  int64_t count = 0;
  for (std::string line; std::getline(lines, line);) ++count;
  return count;
}

int64_t most_mappings() {
  constexpr int64_t usual = 65530;
  const int64_t most = number_in("/proc/sys/vm/max_map_count");
  return most > 0 ? most : usual;
}

}  // namespace lazuli
