#include "files.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <cstdio>
#include <filesystem>

#include "failure.hpp"

namespace tilewise::cli {
namespace {

namespace fs = std::filesystem;

// The temporary files, for the signal handler. No command has more outputs than this.
std::array<std::atomic<const char*>, 8> unfinished;

void replace_unfinished(const char* old_path, const char* new_path) {
  for (std::atomic<const char*>& slot : unfinished) {
    if (slot == old_path) return slot.store(new_path);
  }
}

void remove_unfinished_and_die(int number) {
  for (const char* path : unfinished) {
    if (path != nullptr) unlink(path);
  }
  std::signal(number, SIG_DFL);
  std::raise(number);
}

void handle_signals() {
  for (const int number : {SIGHUP, SIGINT, SIGPIPE, SIGQUIT, SIGTERM, SIGXCPU}) {
    // What nohup or a shell has set to be ignored stays so.
    if (std::signal(number, remove_unfinished_and_die) == SIG_IGN) std::signal(number, SIG_IGN);
  }
  std::signal(SIGXFSZ, SIG_IGN);  // The write then fails, as on a full disk.
}

// Also follows a link whose target does not exist yet.
fs::path resolved(const std::string& path) {
  fs::path place = fs::weakly_canonical(fs::absolute(path));
  while (fs::is_symlink(place)) {
    place = fs::weakly_canonical(place.parent_path() / fs::read_symlink(place));
  }
  return place;
}

mode_t default_permissions() {
  const mode_t mask = umask(0);
  umask(mask);
  return 0666 & ~mask;
}

}  // namespace

std::string extension_of(std::string_view path) {
  std::string extension = fs::path(path).extension();
  for (char& letter : extension) letter = std::tolower(static_cast<unsigned char>(letter));
  return extension;
}

bool exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

bool are_one_file(const std::string& a, const std::string& b) {
  std::error_code if_missing;
  return fs::equivalent(a, b, if_missing);
}

// Without O_NONBLOCK, opening a named pipe would wait for a writer.
InputFile::InputFile(std::string path)
    : path_(std::move(path)), descriptor_(open(path_.c_str(), O_RDONLY | O_NONBLOCK)) {
  struct stat status{};
  if (descriptor_ < 0 || fstat(descriptor_, &status) != 0) fail_system("cannot read it");
  if (!S_ISREG(status.st_mode)) {
    close(descriptor_);
    fail("it is {}, not a file", S_ISDIR(status.st_mode) ? "a folder" : "a pipe or a device");
  }
  size_ = status.st_size;
}

InputFile::~InputFile() { close(descriptor_); }

void InputFile::require(std::uint64_t offset, std::uint64_t bytes) const {
  const auto size = static_cast<std::uint64_t>(size_);
  if (offset > size || bytes > size - offset) {
    fail("the file is truncated: it has {} bytes, and claims {} from byte {} on", size, bytes,
         offset);
  }
}

void InputFile::read(std::int64_t offset, std::int64_t bytes, void* to) const {
  for (std::int64_t done = 0; done < bytes;) {
    const ssize_t got =
        pread(descriptor_, static_cast<char*>(to) + done, bytes - done, offset + done);
    if (got < 0) fail_system("cannot read it");
    if (got == 0) fail("the file was truncated while it was being read");
    done += got;
  }
}

std::string InputFile::read(std::int64_t offset, std::int64_t bytes) const {
  require(offset, bytes);
  std::string text(bytes, '\0');
  read(offset, bytes, text.data());
  return text;
}

std::string InputFile::start(std::int64_t bytes) const { return read(0, std::min(bytes, size_)); }

OutputFile::OutputFile(const std::string& path) {
  struct stat old{};
  const bool replaces = stat(path.c_str(), &old) == 0;
  if (!replaces && errno != ENOENT) fail_system("cannot write it");
  if (replaces && !S_ISREG(old.st_mode)) fail("it exists, and is not an ordinary file");
  // Renaming would not ask whether the old file may be written.
  if (replaces && access(path.c_str(), W_OK) != 0) fail_system("cannot write it");
  permissions_ = replaces ? old.st_mode & 0777 : default_permissions();

  const fs::path place = resolved(path);
  place_ = place;
  temporary_ = place.parent_path() / ".tilewise-XXXXXX";
  handle_signals();
  descriptor_ = mkstemp(temporary_.data());
  if (descriptor_ < 0) fail_system("cannot make a file in its folder");
  replace_unfinished(nullptr, temporary_.c_str());

  // Only root may keep the owner. The old group's rights must not pass to another group.
  if (replaces && fchown(descriptor_, old.st_uid, old.st_gid) != 0 &&
      fchown(descriptor_, -1, old.st_gid) != 0) {
    permissions_ = (permissions_ & ~S_IRWXG) | (permissions_ & S_IRWXO) << 3;
  }
}

OutputFile::~OutputFile() {
  close(descriptor_);
  unlink(temporary_.c_str());
  replace_unfinished(temporary_.c_str(), nullptr);
}

std::int64_t OutputFile::size() const { return lseek(descriptor_, 0, SEEK_END); }

void OutputFile::append(const void* data, std::int64_t bytes) const {
  for (std::int64_t done = 0; done < bytes;) {
    const ssize_t put = write(descriptor_, static_cast<const char*>(data) + done, bytes - done);
    if (put < 0) fail_system("cannot write it");
    done += put;
  }
}

void OutputFile::flush() const {
  fchmod(descriptor_, permissions_);  // Fails on disks without permissions, such as FAT.
  if (fsync(descriptor_) != 0) fail_system("cannot write it");
}

void OutputFile::put_in_place() const {
  if (std::rename(temporary_.c_str(), place_.c_str()) != 0) fail_system("cannot write it");
}

}  // namespace tilewise::cli
