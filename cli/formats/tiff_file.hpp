// An open TIFF, and libtiff's complaints about it.
#pragma once

#include <tiffio.h>

#include <array>
#include <cstdarg>
#include <cstdio>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

namespace tilewise::cli {

class TiffFile {
 public:
  TiffFile(const std::string& path, const char* mode) {
    const std::unique_ptr<TIFFOpenOptions, decltype(&TIFFOpenOptionsFree)> options(
        TIFFOpenOptionsAlloc(), TIFFOpenOptionsFree);
    TIFFOpenOptionsSetErrorHandlerExtR(options.get(), on_error, this);
    TIFFOpenOptionsSetWarningHandlerExtR(options.get(), on_warning, this);
    tiff_ = TIFFOpenExt(path.c_str(), mode, options.get());
  }
  ~TiffFile() {
    if (tiff_ != nullptr) TIFFClose(tiff_);
  }
  TiffFile(const TiffFile&) = delete;
  TiffFile& operator=(const TiffFile&) = delete;

  // Null if it could not be opened.
  [[nodiscard]] TIFF* get() const { return tiff_; }

  // The first since the last call, or empty.
  std::string take_complaint() { return std::exchange(complaint_, {}); }

  template <class T>
  [[nodiscard]] T tag(std::uint32_t number, T otherwise) const {
    TIFFGetField(tiff_, number, &otherwise);
    return otherwise;
  }

  // Of a tag whose values libtiff returns after their count.
  template <class Count>
  [[nodiscard]] Count count(std::uint32_t number) const {
    Count found = 0;
    const void* values = nullptr;
    TIFFGetField(tiff_, number, &found, &values);
    return found;
  }

  [[nodiscard]] bool is_compressed() const {
    return tag<std::uint16_t>(TIFFTAG_COMPRESSION, COMPRESSION_NONE) != COMPRESSION_NONE;
  }

 private:
  // Handlers return 1 to keep libtiff from printing.
  static int on_error(TIFF* /*tiff*/, void* self, const char* /*module*/, const char* format,
                      va_list values) {
    std::array<char, 256> message{};
    std::vsnprintf(message.data(), message.size(), format, values);
    std::string& complaint = static_cast<TiffFile*>(self)->complaint_;
    if (complaint.empty()) complaint = message.data();
    return 1;
  }

  // Most warnings are about private tags. These decoders, though, only warn of corrupt data.
  static int on_warning(TIFF* tiff, void* self, const char* module, const char* format,
                        va_list values) {
    const std::string_view from = module == nullptr ? "" : module;
    const bool is_damage = from == "JPEGLib" || from == "PackBitsDecode" || from.starts_with("Fax");
    return is_damage ? on_error(tiff, self, module, format, values) : 1;
  }

  std::string complaint_;
  TIFF* tiff_ = nullptr;
};

}  // namespace tilewise::cli
