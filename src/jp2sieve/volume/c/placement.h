/* Where a code-block's coefficients lie on the grid of their resolution. */
#ifndef IV_PLACEMENT_H
#define IV_PLACEMENT_H

#include "j2k.h"

typedef struct {
    uint32_t resolution;
    uint32_t x, y;  /* of the first coefficient */
    unsigned shift; /* coefficients are 2^shift apart */
} iv_placement;

/* Where a tile has more levels than the image's fewest, its extra bands lie inside resolution 0,
 * each coefficient at the place that it would take in a transform done in place. */
static inline iv_placement iv_place(const j2k_band *band, const j2k_block *block, unsigned levels) {
    const bool coarse = band->orientation == J2K_LL || band->level > levels;
    const unsigned shift = coarse ? band->level - levels : 1;
    const uint64_t x = 2 * (uint64_t)block->x0 + (band->orientation & 1);
    const uint64_t y = 2 * (uint64_t)block->y0 + (band->orientation >> 1);
    return (iv_placement){coarse ? 0 : levels - band->level + 1, (uint32_t)(x << shift >> 1),
                          (uint32_t)(y << shift >> 1), shift};
}

#endif
