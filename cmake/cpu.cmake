# Every Highway target costs a compile of each kernel, so only these are built. The last two are
# the portable fallback, of which Highway picks one. SVE cannot hold arrays of vectors.
set(simd_targets "HWY_AVX3|HWY_AVX2|HWY_SSE4|HWY_NEON|HWY_EMU128|HWY_SCALAR")
if(NOT hwy_FOUND OR hwy_VERSION VERSION_GREATER_EQUAL 1.0.4)
  string(APPEND simd_targets "|HWY_NEON_WITHOUT_AES")
endif()
target_compile_definitions(tilewise PRIVATE "HWY_DISABLED_TARGETS=(~(${simd_targets}))")

# These let the compiler vectorise roots and selections, and change no value.
file(GLOB motion_sources CONFIGURE_DEPENDS src/cpu/motion/*.cpp src/cpu/deform/*.cpp)
set_source_files_properties(src/cpu/transform/conversions.cpp ${motion_sources}
                            PROPERTIES COMPILE_OPTIONS "-fno-math-errno;-fno-trapping-math"
                                       SKIP_PRECOMPILE_HEADERS ON)
