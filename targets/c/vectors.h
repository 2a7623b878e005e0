/* The vector types of GCC and Clang, and what kernels do with them beyond C's operators. A mask has an int32 for each
 * lane, which is 0 or -1. */

/* The width of the kernels that are compiled, where a file has several. Without optimization each vector would take
 * room on the stack, and gain nothing. */
#ifndef TENON_VECTOR_BYTES
#if !defined(__OPTIMIZE__) || !(defined(__clang__) || (defined(__GNUC__) && __GNUC__ >= 9))
#define TENON_VECTOR_BYTES 0
#elif defined(__AVX512F__) && defined(__AVX512DQ__)
#define TENON_VECTOR_BYTES 64
#elif defined(__AVX2__)
#define TENON_VECTOR_BYTES 32
#elif defined(__SSE2__) || (defined(__aarch64__) && defined(__ARM_NEON)) || defined(__wasm_simd128__)
#define TENON_VECTOR_BYTES 16
#else
#define TENON_VECTOR_BYTES 0
#endif
#endif

#if TENON_VECTOR_BYTES
#pragma GCC diagnostic ignored "-Wshadow"

/* On Windows, GCC spills wide vectors with aligned moves, though it cannot align the stack for them (its bug 54412). So
 * the assembler is told to read each as the unaligned one. */
#if defined(__MINGW32__) && defined(__AVX__) && !defined(__clang__)
#define TENON_MOVE(from, to) ".macro " #from " operands:vararg\n" #to " \\operands\n.endm\n"
__asm__(".ifndef .Ltenon_moves\n.set .Ltenon_moves, 1\n");
__asm__(TENON_MOVE(vmovaps, vmovups) TENON_MOVE(vmovapd, vmovupd) TENON_MOVE(vmovdqa, vmovdqu));
__asm__(TENON_MOVE(vmovdqa32, vmovdqu32) TENON_MOVE(vmovdqa64, vmovdqu64) ".endif\n");
#endif

/* Those with `any` in their names are for memory, which has only the alignment of an element. */
#define TENON_VECTOR(name, Element, lanes)                                                        \
    typedef Element tenon_##name##x##lanes __attribute__((vector_size(lanes * sizeof(Element)))); \
    typedef tenon_##name##x##lanes tenon_any_##name##x##lanes __attribute__((may_alias, aligned(sizeof(Element))))
#define TENON_VECTORS(name, Element) \
    TENON_VECTOR(name, Element, 2);  \
    TENON_VECTOR(name, Element, 4);  \
    TENON_VECTOR(name, Element, 8);  \
    TENON_VECTOR(name, Element, 16); \
    TENON_VECTOR(name, Element, 32); \
    TENON_VECTOR(name, Element, 64)
TENON_VECTORS(int8, int8_t);
TENON_VECTORS(int16, int16_t);
TENON_VECTORS(int32, int32_t);
TENON_VECTORS(int64, int64_t);
TENON_VECTORS(uint8, uint8_t);
TENON_VECTORS(uint16, uint16_t);
TENON_VECTORS(uint32, uint32_t);
TENON_VECTORS(uint64, uint64_t);
TENON_VECTORS(float32, float);
TENON_VECTORS(float64, double);

/* `Bits` is a vector of integers as wide as the lanes of `Vector`. */
#define TENON_SELECT(Vector, Bits, mask, a, b)                          \
    __extension__({                                                     \
        Bits tenon_mask = __builtin_convertvector(mask, Bits);          \
        (Vector)((tenon_mask & (Bits)(a)) | (~tenon_mask & (Bits)(b))); \
    })

/* These reach `pointer[offsets[lane]]` in each lane of the mask. Other lanes load as zero. */
#define TENON_UNROLLED _Pragma("GCC unroll 4")
#define TENON_EACH_LANE(offsets, mask, statement)                                                 \
    __auto_type tenon_offsets = offsets;                                                          \
    __auto_type tenon_mask = mask;                                                                \
    TENON_UNROLLED                                                                                \
    for (unsigned tenon_lane = 0; tenon_lane < sizeof tenon_mask / sizeof(int32_t); tenon_lane++) \
        if (tenon_mask[tenon_lane])                                                               \
            statement;
#define TENON_GATHER(Vector, pointer, offsets, mask)                                                   \
    __extension__({                                                                                    \
        Vector tenon_value = {0};                                                                      \
        TENON_EACH_LANE(offsets, mask, tenon_value[tenon_lane] = (pointer)[tenon_offsets[tenon_lane]]) \
        tenon_value;                                                                                   \
    })
#define TENON_SCATTER(pointer, offsets, mask, value)                                                   \
    __extension__({                                                                                    \
        __auto_type tenon_value = value;                                                               \
        TENON_EACH_LANE(offsets, mask, (pointer)[tenon_offsets[tenon_lane]] = tenon_value[tenon_lane]) \
    })

/* Neighbouring float32 under a mask, and a * b + c with one rounding. C has no spelling for their instructions. */
#define TENON_FLOAT32_FUNCTIONS(lanes, load, store, fused)                                                         \
    TENON_INLINE tenon_float32x##lanes tenon_load_float32x##lanes(const tenon_any_float32 *at,                     \
                                                                  tenon_int32x##lanes mask) {                      \
        return load;                                                                                               \
    }                                                                                                              \
    TENON_INLINE void tenon_store_float32x##lanes(tenon_any_float32 *at, tenon_int32x##lanes mask,                 \
                                                  tenon_float32x##lanes value) {                                   \
        store;                                                                                                     \
    }                                                                                                              \
    TENON_INLINE tenon_float32x##lanes tenon_fma_float32x##lanes(tenon_float32x##lanes a, tenon_float32x##lanes b, \
                                                                 tenon_float32x##lanes c) {                        \
        TENON_FUSED(fused);                                                                                        \
    }
#define TENON_INLINE static inline __attribute__((unused, always_inline))

#ifdef __clang__
#define TENON_FUSED(builtin) _Pragma("clang fp contract(on)") return a * b + c
#elif defined(__FMA__) || defined(__aarch64__)
#define TENON_FUSED(builtin) return builtin
#else
#define TENON_FUSED(builtin) return a * b + c
#endif

/* The same without those instructions. */
#define TENON_PORTABLE_FUNCTIONS(lanes, fused)                                                        \
    TENON_FLOAT32_FUNCTIONS(lanes, TENON_GATHER(tenon_float32x##lanes, at, tenon_lane_numbers, mask), \
                            TENON_SCATTER(at, tenon_lane_numbers, mask, value), fused)
static const uint8_t tenon_lane_numbers[]
    __attribute__((unused)) = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};

#ifdef __AVX__
TENON_FLOAT32_FUNCTIONS(4, __builtin_ia32_maskloadps((const void *)at, mask),
                        __builtin_ia32_maskstoreps((void *)at, mask, value), __builtin_ia32_vfmaddps(a, b, c))
TENON_FLOAT32_FUNCTIONS(8, __builtin_ia32_maskloadps256((const void *)at, mask),
                        __builtin_ia32_maskstoreps256((void *)at, mask, value), __builtin_ia32_vfmaddps256(a, b, c))
#else
TENON_PORTABLE_FUNCTIONS(4, __builtin_aarch64_fmav4sf(a, b, c))
#if TENON_VECTOR_BYTES >= 32
TENON_PORTABLE_FUNCTIONS(8, (a * b + c))
#endif
#endif

#ifdef __AVX512DQ__
TENON_FLOAT32_FUNCTIONS(16,
                        __builtin_ia32_loadups512_mask(at, (tenon_float32x16){0}, __builtin_ia32_cvtd2mask512(mask)),
                        __builtin_ia32_storeups512_mask(at, value, __builtin_ia32_cvtd2mask512(mask)),
                        __builtin_ia32_vfmaddps512_mask(a, b, c, 0xffff, 4 /* The current rounding. */))
#elif TENON_VECTOR_BYTES >= 64
TENON_PORTABLE_FUNCTIONS(16, (a * b + c))
#endif
#endif
