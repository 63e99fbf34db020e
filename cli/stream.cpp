#include "stream.hpp"

#include <algorithm>
#include <cmath>

namespace tilewise::cli {
namespace {

// Of inputs and results together. It is fixed, so that results do not depend on the machine.
constexpr std::int64_t chunk_bytes = 64 << 20;

// A box within a batch. It has one index of the first axes, a range of the next and all of the
// rest, so its items are consecutive in every operand.
struct Chunk {
  Dims start;
  Dims extents;
};

// Items of one operand: `batch` of them, from number `first` on.
struct Piece {
  std::int64_t first = 0;
  Dims batch;

  bool operator==(const Piece&) const = default;
};

Piece piece_of(const Operand& operand, const Chunk& chunk) {
  const Dims whole = operand.batch();
  Piece piece{.batch = whole};
  for (int axis = -whole.size(); axis < 0; ++axis) {
    if (whole[axis] == 1) continue;
    piece.first = piece.first * whole[axis] + chunk.start[axis];
    piece.batch[axis] = chunk.extents[axis];
  }
  return piece;
}

Array load(const Source& source, std::int64_t first_element, const Dims& shape) {
  const Array array(shape, source.dtype);
  if (shape.product() > 0) source.read(first_element, shape.product(), bytes_of(array));
  return array;
}

std::int64_t bytes_for(const Job& job, const Dims& extents) {
  const Chunk chunk{repeated(0, extents.size()), extents};
  std::int64_t bytes = 0;
  for (const Operand& operand : job.operands) {
    bytes +=
        byte_count(joined(piece_of(operand, chunk).batch, operand.item()), operand.source.dtype);
  }
  for (const Part& part : job.parts) {
    if (part.has_batch) bytes += byte_count(joined(extents, part.item), part.dtype);
  }
  return bytes;
}

// Those of the largest chunk that fits, or of one item.
Dims chunk_extents(const Job& job, const Dims& batch) {
  Dims extents = batch;
  for (int axis = 0; axis < batch.size() && bytes_for(job, extents) > chunk_bytes; ++axis) {
    extents[axis] = 1;
    extents[axis] = std::max<std::int64_t>(chunk_bytes / bytes_for(job, extents), 1);
  }
  return extents;
}

// A sum of float64 arrays that keeps each addition's rounding error (Knuth's two-sum), so that
// its accuracy does not depend on how many there are.
class RunningSum {
 public:
  explicit RunningSum(std::int64_t size) : sums_(size), errors_(size) {}

  void add(std::span<const double> terms) {
    for (std::size_t i = 0; i < terms.size(); ++i) {
      const double sum = sums_[i] + terms[i];
      const double added = sum - sums_[i];
      errors_[i] += (sums_[i] - (sum - added)) + (terms[i] - added);
      sums_[i] = sum;
    }
  }

  template <class T>
  void store(std::span<T> to) const {
    for (std::size_t i = 0; i < to.size(); ++i) {
      to[i] = static_cast<T>(std::isfinite(sums_[i]) ? sums_[i] + errors_[i] : sums_[i]);
    }
  }

 private:
  std::vector<double> sums_;
  std::vector<double> errors_;
};

// How many of a sum's terms to take at once, and how many it has.
struct Terms {
  std::int64_t at_once = 0;
  std::int64_t count = 0;
};

Terms terms_of(const Job& job) {
  if (!job.sums_along_items || job.operands[0].item()[0] < 2) return {};
  const std::int64_t count = job.operands[0].item()[0];
  std::int64_t term_bytes = 0;
  for (const Operand& operand : job.operands) {
    term_bytes += byte_count(operand.item(), operand.source.dtype) / count;
  }
  return {std::max<std::int64_t>(chunk_bytes / term_bytes, 1), count};
}

// For a chunk of one item whose own terms exceed a chunk.
Array sum_in_pieces(const Job& job, const Chunk& chunk, const Terms& terms,
                    const std::function<void(double)>& report) {
  const Part& part = job.parts[0];
  Context in_float64 = job.context;
  in_float64.dtype = DType::float64;
  RunningSum sum(part.item.product());
  for (std::int64_t term = 0; term < terms.count; term += terms.at_once) {
    Arrays pieces;
    for (const Operand& operand : job.operands) {
      Dims shape = operand.item();
      const std::int64_t term_size = shape.product() / terms.count;
      const std::int64_t first = (piece_of(operand, chunk).first * terms.count + term) * term_size;
      shape[0] = std::min(terms.at_once, terms.count - term);
      pieces.push_back(load(operand.source, first, shape));
    }
    sum.add(job.compute(Views(pieces.begin(), pieces.end()), in_float64)[0].values<double>());
    report(static_cast<double>(term) / static_cast<double>(terms.count));
  }
  const Array result(part.item, part.dtype);
  if (part.dtype == DType::float32) {
    sum.store(result.values<float>());
  } else {
    sum.store(result.values<double>());
  }
  return result;
}

// Keeps each operand's last piece, since masks and references serve many chunks.
class Loader {
 public:
  explicit Loader(const std::vector<Operand>& operands)
      : operands_(operands), pieces_(operands.size(), {-1, {}}), arrays_(operands.size()) {}

  Views views(const Chunk& chunk) {
    for (std::size_t i = 0; i < operands_.size(); ++i) {
      const Piece piece = piece_of(operands_[i], chunk);
      if (piece == pieces_[i]) continue;
      const Dims item = operands_[i].item();
      pieces_[i] = piece;
      arrays_[i] = {};  // Frees its memory for the next.
      arrays_[i] =
          load(operands_[i].source, piece.first * item.product(), joined(piece.batch, item));
    }
    return {arrays_.begin(), arrays_.end()};
  }

 private:
  const std::vector<Operand>& operands_;
  std::vector<Piece> pieces_;
  Arrays arrays_;
};

}  // namespace

void stream(const Job& job, const std::function<void(const Arrays&)>& write, Progress progress) {
  const Dims batch = job.parts.back().batch;
  const std::int64_t items = batch.product();
  Loader loader(job.operands);
  if (items == 0) {
    return write(job.compute(loader.views({repeated(0, batch.size()), batch}), job.context));
  }
  const Dims extents = chunk_extents(job, batch);
  const Terms terms = terms_of(job);
  for (std::int64_t done = 0; done < items;) {
    Chunk chunk{index_of(done, batch), extents};
    for (int axis = 0; axis < batch.size(); ++axis) {
      chunk.extents[axis] = std::min(extents[axis], batch[axis] - chunk.start[axis]);
    }
    const auto report = [&](double share_of_item) {
      progress.show((static_cast<double>(done) + share_of_item) / static_cast<double>(items));
    };
    write(terms.at_once < terms.count ? Arrays{sum_in_pieces(job, chunk, terms, report)}
                                      : job.compute(loader.views(chunk), job.context));
    done += chunk.extents.product();
    report(0);
  }
}

}  // namespace tilewise::cli
