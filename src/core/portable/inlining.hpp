// How portable code asks the host's compiler and NVRTC to unroll and to inline.
#pragma once

// A GPU keeps an array in registers only if its loops are unrolled. A CPU's compiler finds the
// vectors in a row only if that loop, the one over its LANES, is not. What is APART is not inlined,
// since NVRTC would take half a minute over it.
#ifdef __CUDACC_RTC__
#define TILEWISE_INLINE __forceinline__
#define TILEWISE_APART __noinline__
#define TILEWISE_UNROLL _Pragma("unroll")
#define TILEWISE_LANES _Pragma("unroll")
#define TILEWISE_ROLLED _Pragma("unroll 1")
#else
#define TILEWISE_INLINE [[gnu::always_inline]] inline
#define TILEWISE_APART
#define TILEWISE_UNROLL
#define TILEWISE_LANES _Pragma("GCC unroll 1")
#define TILEWISE_ROLLED
#endif
