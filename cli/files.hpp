// Files as bytes. Messages leave out the file's name, which the caller puts in front.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>
#include <string_view>

namespace tilewise::cli {

// In lower case and with its dot, or empty.
std::string extension_of(std::string_view path);

bool exists(const std::string& path);
bool are_one_file(const std::string& a, const std::string& b);

class InputFile {
 public:
  explicit InputFile(std::string path);
  ~InputFile();
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] std::int64_t size() const { return size_; }

  // Refuses the file as truncated unless it holds these bytes.
  void require(std::uint64_t offset, std::uint64_t bytes) const;

  void read(std::int64_t offset, std::int64_t bytes, void* to) const;
  [[nodiscard]] std::string read(std::int64_t offset, std::int64_t bytes) const;

  // The first bytes, or all of a shorter file.
  [[nodiscard]] std::string start(std::int64_t bytes) const;

 private:
  std::string path_;
  int descriptor_;
  std::int64_t size_ = 0;
};

// A file that appears whole or not at all. It is written under a temporary name beside its place,
// and an error or a signal removes it.
class OutputFile {
 public:
  explicit OutputFile(const std::string& path);
  ~OutputFile();
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;

  // Where the file will be, with links resolved.
  [[nodiscard]] const std::string& place() const { return place_; }

  // For libraries that open the file themselves.
  [[nodiscard]] const std::string& temporary_path() const { return temporary_; }

  [[nodiscard]] std::int64_t size() const;
  void append(const void* data, std::int64_t bytes) const;

  // Waits until the disk has all of it. After this, `put_in_place` needs no more room.
  void flush() const;
  void put_in_place() const;

 private:
  std::string place_;
  std::string temporary_;
  int descriptor_ = -1;
  mode_t permissions_ = 0;
};

}  // namespace tilewise::cli
