// The functions that NVRTC declares in every program.
#pragma once

// For the shim's own memory accesses, which are not the kernel's.
#define EMULATOR_UNCHECKED __attribute__((no_sanitize("thread", "undefined"), noinline))

using size_t = decltype(sizeof(0));

#define EMULATOR_MATH(name, parameters, arguments)                                 \
  inline float name##f parameters(float) { return __builtin_##name##f arguments; } \
  inline float name parameters(float) { return __builtin_##name##f arguments; }    \
  inline double name parameters(double) { return __builtin_##name arguments; }
#define EMULATOR_ONE(T) (T a)
#define EMULATOR_TWO(T) (T a, T b)
#define EMULATOR_THREE(T) (T a, T b, T c)

EMULATOR_MATH(ceil, EMULATOR_ONE, (a))
EMULATOR_MATH(cos, EMULATOR_ONE, (a))
EMULATOR_MATH(exp, EMULATOR_ONE, (a))
EMULATOR_MATH(fabs, EMULATOR_ONE, (a))
EMULATOR_MATH(floor, EMULATOR_ONE, (a))
EMULATOR_MATH(log, EMULATOR_ONE, (a))
EMULATOR_MATH(rint, EMULATOR_ONE, (a))
EMULATOR_MATH(round, EMULATOR_ONE, (a))
EMULATOR_MATH(sin, EMULATOR_ONE, (a))
EMULATOR_MATH(sqrt, EMULATOR_ONE, (a))
EMULATOR_MATH(trunc, EMULATOR_ONE, (a))
EMULATOR_MATH(atan2, EMULATOR_TWO, (a, b))
EMULATOR_MATH(copysign, EMULATOR_TWO, (a, b))
EMULATOR_MATH(fmax, EMULATOR_TWO, (a, b))
EMULATOR_MATH(fmin, EMULATOR_TWO, (a, b))
EMULATOR_MATH(fmod, EMULATOR_TWO, (a, b))
EMULATOR_MATH(hypot, EMULATOR_TWO, (a, b))
EMULATOR_MATH(fma, EMULATOR_THREE, (a, b, c))

inline float rsqrtf(float a) { return 1 / sqrt(a); }
inline float rsqrt(float a) { return 1 / sqrt(a); }
inline double rsqrt(double a) { return 1 / sqrt(a); }

inline int ilogb(double a) { return __builtin_ilogb(a); }
inline double scalbn(double a, int exponent) { return __builtin_scalbn(a, exponent); }

inline double nan(const char*) { return __builtin_nan(""); }
inline bool isnan(double a) { return __builtin_isnan(a); }
inline bool isinf(double a) { return __builtin_isinf(a); }
inline bool isfinite(double a) { return __builtin_isfinite(a); }

#define EMULATOR_ORDER(T)                          \
  inline T min(T a, T b) { return a < b ? a : b; } \
  inline T max(T a, T b) { return a < b ? b : a; }

EMULATOR_ORDER(int)
EMULATOR_ORDER(unsigned)
EMULATOR_ORDER(long)
EMULATOR_ORDER(unsigned long)
EMULATOR_ORDER(long long)
EMULATOR_ORDER(unsigned long long)

inline float min(float a, float b) { return fmin(a, b); }
inline float max(float a, float b) { return fmax(a, b); }
inline double min(double a, double b) { return fmin(a, b); }
inline double max(double a, double b) { return fmax(a, b); }

inline int abs(int a) { return __builtin_abs(a); }
inline long long abs(long long a) { return __builtin_llabs(a); }
inline float abs(float a) { return fabs(a); }
inline double abs(double a) { return fabs(a); }

// A loop, so that its accesses are checked.
inline void* memcpy(void* to, const void* from, size_t bytes) {
  for (size_t i = 0; i < bytes; ++i) static_cast<char*>(to)[i] = static_cast<const char*>(from)[i];
  return to;
}
