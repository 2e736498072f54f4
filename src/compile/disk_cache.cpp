#include "compile/disk_cache.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "base/settings.h"
#include "base/text.h"

namespace lazuli::compile {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view suffix = ".lazuli";

struct Choice {
  std::mutex mutex;
  std::optional<std::string> folder;
  std::atomic<bool> read_only = false;
};

Choice& choice() {
  static Choice& chosen = *new Choice;
  return chosen;
}

struct Close {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using File = std::unique_ptr<std::FILE, Close>;

/// The format's version, and a checksum over the key and the contents.
std::string header(const Hash& key, std::string_view contents) {
  Hash checksum = key;
  checksum.add(contents);
  return text("lazuli program 1 ", checksum.hex(), '\n');
}

std::string entry_path(const std::string& folder, const Hash& key) {
  return text(folder, '/', key.hex(), suffix);
}

void trim(const std::string& folder, int64_t capacity) {
  struct Entry {
    fs::file_time_type used;
    int64_t bytes;
    fs::path path;
  };
  std::vector<Entry> entries;
  std::error_code error;
  for (fs::directory_iterator at(folder, error); at != fs::directory_iterator();
       at.increment(error)) {
    // Also the temporary files of writers that were killed.
    if (at->path().filename().string().find(suffix) != Hash().hex().size()) continue;
    const auto bytes = static_cast<int64_t>(at->file_size(error));
    if (!error) entries.push_back({at->last_write_time(error), bytes, at->path()});
  }
  std::ranges::sort(entries, std::greater(), &Entry::used);
  for (const Entry& entry : entries) {
    capacity -= entry.bytes;
    if (capacity < 0) fs::remove(entry.path, error);
  }
}

}  // namespace

void use_cache_folder(std::string folder, bool read_only) {
  const std::lock_guard lock(choice().mutex);
  choice().folder = std::move(folder);
  choice().read_only = read_only;
}

std::optional<std::string> cache_folder() {
  const std::lock_guard lock(choice().mutex);
  if (choice().folder) return choice().folder;
  if (auto folder = text_setting("XLA_PERSISTENT_CACHE_PATH")) return folder;
  if (const auto caches = text_setting("XDG_CACHE_HOME")) return *caches + "/lazuli";
  if (const auto home = text_setting("HOME")) return *home + "/.cache/lazuli";
  return std::nullopt;
}

std::optional<std::string> load_entry(const Hash& key) {
  const std::optional<std::string> folder = cache_folder();
  if (!folder) return std::nullopt;
  const int descriptor = open(entry_path(*folder, key).c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) return std::nullopt;
  const File file(fdopen(descriptor, "rb"));
  struct stat status{};
  const size_t header_size = header(key, "").size();
  constexpr off_t largest = off_t{1} << 31;  // XLA loads nothing larger
  if (!file || fstat(descriptor, &status) != 0 || !S_ISREG(status.st_mode) ||
      status.st_uid != geteuid() || (status.st_mode & (S_IWGRP | S_IWOTH)) != 0 ||
      std::cmp_less(status.st_size, header_size) || status.st_size > largest) {
    return std::nullopt;
  }
  std::string bytes(status.st_size, '\0');
  if (std::fread(bytes.data(), 1, bytes.size(), file.get()) != bytes.size() ||
      !bytes.starts_with(header(key, std::string_view(bytes).substr(header_size)))) {
    return std::nullopt;
  }
  if (!choice().read_only) futimens(descriptor, nullptr);  // the time of last use
  return bytes.erase(0, header_size);
}

void store_entry(const Hash& key, std::string_view contents, int64_t capacity) {
  const std::optional<std::string> folder = cache_folder();
  // Listing the folder after each entry would be quadratic, so trimming leaves some room.
  const int64_t trimmed_size = capacity - capacity / 16;
  const std::string bytes = text(header(key, contents), contents);
  if (!folder || choice().read_only || std::ssize(bytes) > trimmed_size) return;
  std::error_code error;
  if (fs::create_directories(*folder, error)) fs::permissions(*folder, fs::perms::owner_all, error);
  const std::string path = entry_path(*folder, key);
  std::string temporary = path + ".XXXXXX";
  const int descriptor = mkostemp(temporary.data(), O_CLOEXEC);
  if (descriptor < 0) return;
  const File file(fdopen(descriptor, "wb"));
  if (!file || std::fwrite(bytes.data(), 1, bytes.size(), file.get()) != bytes.size() ||
      std::fflush(file.get()) != 0 || std::rename(temporary.c_str(), path.c_str()) != 0) {
    unlink(temporary.c_str());
  }
  static std::atomic<int64_t> room = 0;
  room -= std::ssize(bytes);
  if (room < 0) {
    room = capacity - trimmed_size;
    trim(*folder, trimmed_size);
  }
}

}  // namespace lazuli::compile
