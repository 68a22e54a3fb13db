/* The operations of simd_avx2.h that volumes use, in plain C. */
#ifndef IV_SIMD_PORTABLE_H
#define IV_SIMD_PORTABLE_H

#include "bits.h"

typedef struct {
    uint8_t lane[32];
} vec;
typedef uint32_t vec_sum;

#define EACH_LANE(value) \
    vec result; \
    for (int i = 0; i < 32; i++) result.lane[i] = (uint8_t)(value); \
    return result

J2K_INLINE vec v_bytes(int value) { EACH_LANE(value); }
J2K_INLINE vec v_zero(void) { return v_bytes(0); }
J2K_INLINE vec v_load(const void *from) { EACH_LANE(((const uint8_t *)from)[i]); }
J2K_INLINE void v_store(void *to, vec v) { memcpy(to, &v, sizeof v); }
J2K_INLINE vec v_and(vec a, vec b) { EACH_LANE(a.lane[i] & b.lane[i]); }
J2K_INLINE vec v_or(vec a, vec b) { EACH_LANE(a.lane[i] | b.lane[i]); }
J2K_INLINE vec v_sub(vec a, vec b) { EACH_LANE(a.lane[i] - b.lane[i]); }
J2K_INLINE vec v_max(vec a, vec b) { EACH_LANE(a.lane[i] > b.lane[i] ? a.lane[i] : b.lane[i]); }
J2K_INLINE vec v_greater(vec a, vec b) { EACH_LANE(-((int8_t)a.lane[i] > (int8_t)b.lane[i])); }

J2K_INLINE vec v_load_halves(const void *low, const void *high) {
    vec result;
    memcpy(result.lane, low, 16);
    memcpy(result.lane + 16, high, 16);
    return result;
}

J2K_INLINE uint32_t v_top_bits(vec v) {
    uint32_t bits = 0;
    for (int i = 0; i < 32; i += 8) /* the multiply gathers one bit from each byte */
        bits |=
            (uint32_t)((j2k_load64(v.lane + i) >> 7 & 0x0101010101010101) * 0x8040201008040201 >>
                       56)
            << i;
    return bits;
}

J2K_INLINE uint8_t bits_in_byte(uint8_t byte) {
    byte = (uint8_t)(byte - (byte >> 1 & 0x55));
    byte = (uint8_t)((byte & 0x33) + (byte >> 2 & 0x33));
    return (uint8_t)((byte + (byte >> 4)) & 15);
}
J2K_INLINE vec v_count_bits(vec v) { EACH_LANE(bits_in_byte(v.lane[i])); }

J2K_INLINE vec_sum v_no_sum(void) { return 0; }
J2K_INLINE vec_sum v_accumulate(vec_sum sum, vec v) {
    for (int i = 0; i < 32; i++) sum += v.lane[i];
    return sum;
}
J2K_INLINE uint32_t v_total(vec_sum plus, vec_sum minus) { return plus - minus; }
J2K_INLINE void v_prefetch(const void *address) { (void)address; }

#endif
