// Element types, their conversion, and vectors of them.
#pragma once

#include "cuda/device/intrinsics.cuh"
#include "cuda/device/parameters.hpp"

namespace tilewise::device {

struct Boolean {
  unsigned char byte;
};
struct Float16 {
  unsigned short bits;
};
struct BFloat16 {
  unsigned short bits;
};

template <int index, class First, class... Rest>
struct Pick : Pick<index - 1, Rest...> {};

template <class First, class... Rest>
struct Pick<0, First, Rest...> {
  using Type = First;
};

template <int type>
using TypeOf =
    typename Pick<type, Boolean, signed char, unsigned char, short, unsigned short, int, unsigned,
                  long long, unsigned long long, Float16, BFloat16, float, double>::Type;

template <bool condition, class IfTrue, class IfFalse>
using Either = typename Pick<condition ? 0 : 1, IfTrue, IfFalse>::Type;

template <class A, class B>
inline constexpr bool is_same = false;
template <class A>
inline constexpr bool is_same<A, A> = true;

template <class T>
inline constexpr bool is_real = is_same<T, float> || is_same<T, double>;

// Whether converting From to To leaves the bits as they are.
template <class To, class From>
inline constexpr bool same_bits =
    is_same<To, From> || (is_same<To, unsigned> && is_same<From, int>);

template <class T>
inline constexpr bool is_short_integer = is_same<T, signed char> || is_same<T, unsigned char> ||
                                         is_same<T, short> || is_same<T, unsigned short>;

// Converts one of the short integers in a word. The conversion unit has an eighth of the adders'
// rate; but floats from 2^23 on are spaced by 1, so their low bytes are an unsigned integer
// already. Left `raised`, it is too large by a constant, which a difference of two does not see.
template <class From, bool raised = false>
TILEWISE_DEVICE float float_from_word(unsigned word, int index) {
  constexpr bool is_byte = sizeof(From) == 1;
  constexpr unsigned bias = static_cast<From>(-1) < 0 ? (is_byte ? 0x80 : 0x8000) : 0;
  const unsigned biased = word ^ bias * (is_byte ? 0x01010101U : 0x00010001U);
  const unsigned bytes = is_byte ? 0x7440 + index : 0x7410 + 0x22 * index;
  const float value = float_from_bits(select_bytes(biased, 0x4B000000U, bytes));
  return raised ? value : value - (0x1p23F + bias);
}

template <class To, class From>
TILEWISE_DEVICE To convert(From value) {
  if constexpr (is_same<From, Boolean>) {
    return static_cast<To>(value.byte != 0);
  } else if constexpr (is_same<From, Float16>) {
    return static_cast<To>(float_from_half(value.bits));
  } else if constexpr (is_same<From, BFloat16>) {
    return static_cast<To>(float_from_bits(static_cast<unsigned>(value.bits) << 16));
  } else if constexpr (is_same<To, float> && is_short_integer<From>) {
    // From sm_86 on, the adders convert a whole int.
    return static_cast<float>(opaque(int{value}));
  } else {
    return static_cast<To>(value);
  }
}

template <class Real>
TILEWISE_DEVICE Real not_a_number() {
  return static_cast<Real>(float_from_bits(0x7FC00000U));
}

// Adjacent elements that move in one access, or in several of 16 bytes.
template <class T, int width>
struct alignas(smaller(static_cast<int>(sizeof(T)) * width, widest_access)) Pack {
  T values[width];
};

// Short integers stay in whole words, or the compiler would unpack each to a register of its own.
template <class T, int width>
  requires(is_short_integer<T> && width > 1)
struct alignas(sizeof(T) * width) Pack<T, width> {
  using Word = Either<sizeof(T) * width == 2, unsigned short, unsigned>;
  static constexpr int in_word = sizeof(Word) / sizeof(T);

  Word words[width / in_word];
};

template <int width, class T>
TILEWISE_DEVICE Pack<T, width> repeated(T value) {
  Pack<T, width> pack;
  TILEWISE_UNROLL
  for (int i = 0; i < width; ++i) pack.values[i] = value;
  return pack;
}

template <int width, class T>
TILEWISE_DEVICE Pack<T, width> load_pack(const T* from) {
  return *reinterpret_cast<const Pack<T, width>*>(from);
}

// The same from an address that is aligned to one element only.
template <int width, class T>
TILEWISE_DEVICE Pack<T, width> gather_pack(const T* from) {
  Pack<T, width> pack{};
  TILEWISE_UNROLL
  for (int i = 0; i < width; ++i) {
    if constexpr (is_short_integer<T> && width > 1) {
      constexpr int bits = 8 * sizeof(T);
      pack.words[i / pack.in_word] |= (from[i] & ((1U << bits) - 1)) << i % pack.in_word * bits;
    } else {
      pack.values[i] = from[i];
    }
  }
  return pack;
}

template <int width, class T>
TILEWISE_DEVICE void store_pack(T* to, const Pack<T, width>& pack) {
  *reinterpret_cast<Pack<T, width>*>(to) = pack;
}

template <int width, class T>
TILEWISE_DEVICE void store_result(T* global, const Pack<T, width>& pack) {
  store_whole(reinterpret_cast<Pack<T, width>*>(global), pack);
}

template <class To, int width>
TILEWISE_DEVICE Pack<To, width> convert_pack(const Pack<To, width>& from) {
  return from;
}

template <class To, class From, int width>
  requires(!is_same<To, From>)
TILEWISE_DEVICE Pack<To, width> convert_pack(const Pack<From, width>& from) {
  Pack<To, width> to;
  TILEWISE_UNROLL
  for (int i = 0; i < width; ++i) {
    if constexpr (is_short_integer<From> && width > 1) {
      const unsigned word = from.words[i / from.in_word];
      const int index = i % from.in_word;
      to.values[i] = is_same<To, float>
                         ? static_cast<To>(float_from_word<From>(word, index))
                         : static_cast<To>(static_cast<From>(word >> index * 8 * sizeof(From)));
    } else {
      to.values[i] = convert<To>(from.values[i]);
    }
  }
  return to;
}

// One element of a row that is aligned to 16 bytes and padded to a multiple of them. In unrolled
// code the compiler merges neighbours into one wide load.
template <class T>
TILEWISE_DEVICE T from_aligned_row(const T* row, int col) {
  constexpr int width = widest_access / sizeof(T);
  return load_pack<width>(row + col / width * width).values[col % width];
}

// Stores registers to a row that is aligned to `width` elements.
template <int width, bool is_global = false, class T, int count>
TILEWISE_DEVICE void store_row(T* row, const T (&values)[count]) {
  constexpr int in_packs = count / width * width;
  TILEWISE_UNROLL
  for (int col = 0; col < in_packs; col += width) {
    Pack<T, width> pack;
    TILEWISE_UNROLL
    for (int i = 0; i < width; ++i) pack.values[i] = values[col + i];
    is_global ? store_result(row + col, pack) : store_pack(row + col, pack);
  }
  TILEWISE_UNROLL
  for (int col = in_packs; col < count; ++col) row[col] = values[col];
}

// The widest access that keeps its alignment on rows `pitch` elements apart.
template <class T>
constexpr int width_for_pitch(int pitch) {
  return smaller(pitch & -pitch, widest_access / static_cast<int>(sizeof(T)));
}

// The part of the block's shared memory that starts `bytes` in.
template <class T>
TILEWISE_DEVICE T* shared_at(int bytes) {
  return reinterpret_cast<T*>(shared_memory() + bytes);
}

}  // namespace tilewise::device
