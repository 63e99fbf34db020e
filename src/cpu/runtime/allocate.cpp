// Memory for results. The kernel takes longer to hand out and zero fresh pages than most operations
// take to fill them. So large blocks ask for huge pages, and the last few that were released wait
// for the next result of their size. Of one that is too large to keep, the start waits.
#include <cstddef>
#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <new>

#include "core/system/system.hpp"
#include "cpu/backend.hpp"

namespace tilewise::cpu {
namespace {

constexpr std::align_val_t cache_line{64};
constexpr std::size_t huge_page = std::size_t{2} << 20;
constexpr std::size_t max_spare_bytes = std::size_t{128} << 20;

// Whole huge pages at an aligned address. Only those that `used_bytes` fill are asked to be huge.
class Mapping {
 public:
  static std::size_t capacity_for(std::size_t bytes) {
    return (bytes + huge_page - 1) / huge_page * huge_page;
  }

  explicit Mapping(std::size_t used_bytes)
      : capacity_(capacity_for(used_bytes)),
        held_(capacity_),
        start_(os::map_pages(capacity_ + huge_page)) {
    if (!start_) throw std::bad_alloc();
    end_ = start_ + capacity_ + huge_page;
    os::ask_for_huge_pages(data(), used_bytes);
  }
  ~Mapping() { os::release_pages(start_, static_cast<std::size_t>(end_ - start_)); }
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;

  [[nodiscard]] std::size_t capacity() const { return capacity_; }
  [[nodiscard]] std::size_t held() const { return held_; }
  [[nodiscard]] std::byte* data() const {
    return start_ + -reinterpret_cast<std::uintptr_t>(start_) % huge_page;
  }

  // Gives back all but the first `bytes`.
  void trim(std::size_t bytes) {
    if (bytes >= held_ ||
        !os::drop_pages(data() + bytes, static_cast<std::size_t>(end_ - data()) - bytes))
      return;
    held_ = bytes;
    end_ = data() + bytes;
  }

  // Undoes `trim`, unless the addresses have been taken since.
  [[nodiscard]] bool regrow(std::size_t used_bytes) {
    if (held_ == capacity_) return true;
    if (!os::restore_pages(end_, capacity_ - held_)) return false;
    os::ask_for_huge_pages(end_, used_bytes - held_);
    held_ = capacity_;
    end_ = data() + capacity_;
    return true;
  }

 private:
  std::size_t capacity_;
  std::size_t held_;
  std::byte* start_;
  std::byte* end_ = nullptr;
};

// Mappings move between lists by splicing, which cannot fail.
using Mappings = std::list<Mapping>;

// Nobody waits for the mutex: a forked child may have inherited it locked.
class Spares {
 public:
  Mappings take(std::size_t capacity) {
    Mappings taken;
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock) return taken;
    for (auto spare = newest_first_.begin(); spare != newest_first_.end(); ++spare) {
      if (spare->capacity() != capacity) continue;
      bytes_ -= spare->held();
      taken.splice(taken.end(), newest_first_, spare);
      break;
    }
    return taken;
  }

  void keep(Mappings& one) {
    one.front().trim(max_spare_bytes);
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock) return;
    bytes_ += one.front().held();
    newest_first_.splice(newest_first_.begin(), one);
    shrink_to(max_spare_bytes);
  }

  void clear() {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (lock) shrink_to(0);
  }

 private:
  void shrink_to(std::size_t bytes) {
    for (; bytes_ > bytes; newest_first_.pop_back()) bytes_ -= newest_first_.back().held();
  }

  std::mutex mutex_;
  Mappings newest_first_;
  std::size_t bytes_ = 0;
};

// Never destroyed, since results may outlive any static object.
Spares& spares() {
  static Spares& instance = *new Spares;
  return instance;
}

struct LargeBlock {
  explicit LargeBlock(std::size_t bytes) : mapping(spares().take(Mapping::capacity_for(bytes))) {
    if (!mapping.empty() && mapping.front().regrow(bytes)) return;
    mapping.clear();
    try {
      mapping.emplace_back(bytes);
    } catch (const std::bad_alloc&) {
      spares().clear();
      mapping.emplace_back(bytes);
    }
  }
  ~LargeBlock() { spares().keep(mapping); }
  LargeBlock(const LargeBlock&) = delete;
  LargeBlock& operator=(const LargeBlock&) = delete;

  Mappings mapping;
};

}  // namespace

void prepare_for_writing(std::uintptr_t start, std::size_t bytes) {
  const std::size_t skipped = -start % huge_page;
  if (bytes < skipped + 2 * huge_page) return;
  // NOLINTNEXTLINE(performance-no-int-to-ptr): only the system looks at it.
  os::ask_for_huge_pages(reinterpret_cast<std::byte*>(start + skipped),
                         (bytes - skipped) / huge_page * huge_page);
}

std::shared_ptr<void> allocate(std::size_t bytes) {
  if (bytes < huge_page) {
    return {operator new(bytes, cache_line), [](void* data) { operator delete(data, cache_line); }};
  }
  if (bytes > PTRDIFF_MAX) throw std::bad_alloc();
  const auto block = std::make_shared<LargeBlock>(bytes);
  return {block, block->mapping.front().data()};
}

}  // namespace tilewise::cpu
