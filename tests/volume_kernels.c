/* Usage: volume_kernels FILE... The vector kernels must fill and answer as the portable ones do.
 * The Python tests show that on the machine they run on; this runs under emulation too. */
#include <string.h>

#include "exercise.h"
#include "volume.h"

enum { QUERIES = 2000, MOST_RESOLUTIONS = 256 };

static int32_t random_to(uint32_t most) {
    static uint64_t state = 1;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (int32_t)((state >> 33) % (most + 1));
}

static void draw_queries(const j2k_info *info, iv_query *queries) {
    const uint32_t width = info->area.x1 - info->area.x0, height = info->area.y1 - info->area.y0;
    for (iv_query *q = queries; q < queries + QUERIES; q++) {
        q->bottom = random_to(height);
        q->right = random_to(width);
        q->top = random_to((uint32_t)q->bottom);
        q->left = random_to((uint32_t)q->right);
        q->feature.component = (uint16_t)random_to(info->component_count - 1);
        q->feature.level = (int16_t)random_to(info->components[0].levels);
        q->feature.low = (int16_t)random_to(8);
        q->feature.high = (int16_t)(q->feature.low + random_to(8));
    }
}

static void answer(j2k_kernel kernel, const j2k_index *index, iv_query *queries, double *values) {
    j2k_context ctx = {.kernel = kernel, .memory_left = 1 << 28};
    int32_t depths[MOST_RESOLUTIONS];
    for (int r = 0; r < MOST_RESOLUTIONS; r++) depths[r] = IV_EVERY_PLANE;
    iv_volume *volume = iv_new(&ctx, index, depths, NULL);
    REQUIRE(volume && iv_fill(&ctx, &volume, 1));
    for (int q = 0; q < QUERIES; q++) queries[q].volume = volume;
    iv_measure(kernel, queries, QUERIES, values);
    iv_free(volume);
}

int main(int count, char **arguments) {
    static uint8_t bytes[1 << 20];
    static iv_query queries[QUERIES];
    static double values[2][QUERIES];
    int counted = 0;
    REQUIRE(j2k_best_kernel() != J2K_KERNEL_SCALAR);
    for (int i = 1; i < count; i++) {
        FILE *file = fopen(arguments[i], "rb");
        REQUIRE(file);
        const j2k_input input = {.bytes = bytes, .size = fread(bytes, 1, sizeof bytes, file)};
        fclose(file);
        j2k_context ctx = {.memory_left = 1 << 28};
        j2k_image *image = j2k_open(&ctx, &input, false);
        REQUIRE(image);
        const j2k_selection all = j2k_select_all(image);
        j2k_index *index = j2k_read_index(&ctx, image, &all);
        draw_queries(j2k_get_info(image), queries);
        answer(J2K_KERNEL_SCALAR, index, queries, values[0]);
        answer(j2k_best_kernel(), index, queries, values[1]);
        REQUIRE(memcmp(values[0], values[1], sizeof values[0]) == 0);
        for (int q = 0; q < QUERIES; q++) counted += values[0][q] > 0;
        j2k_free_index(&ctx, index);
        j2k_close(image);
    }
    REQUIRE(counted > 0);
    printf("volumes: %d files agree, on %d windows that are not empty\n", count - 1, counted);
    return 0;
}
