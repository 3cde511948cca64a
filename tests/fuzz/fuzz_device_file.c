/* The input is a digit for the rank, a digit whose lowest bit asks for a ring, and RDMA's device
 * file. It is tried for each small size of job. */
#include "fuzz/fuzz.h"
#include "link/rdma/cabling.h"

#define MOST_RANKS 5

static void check(const cv_cabling *cabling, int rank)
{
    for (int peer = 0; peer < cabling->size; peer++) {
        const cv_cell *cell = &cabling->row[peer];
        REQUIRE(cell->count >= 0 && cell->count <= (peer == rank ? 0 : CV_MAX_CABLES));
        for (int i = 0; i < cell->count; i++)
            REQUIRE(strlen(cell->devices[i].text) < sizeof cell->devices[i].text);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size < 2)
        return 0;
    cv_settings settings;
    cv_error error;
    cv_settings_init(&settings);
    const char *path = fuzz_file(data + 2, size - 2);
    REQUIRE(cv_settings_set(&settings, "rdma_file", path, &error) == COVEY_OK);
    REQUIRE(cv_settings_set(&settings, "rank", "0", &error) == COVEY_OK); /* or it is unset */
    settings.rdma_ring = data[1] & 1;

    for (settings.size = 2; settings.size <= MOST_RANKS; settings.size++) {
        settings.rank = data[0] % settings.size;
        cv_cabling cabling;
        if (!fuzz_succeeded(cv_cabling_read(&settings, &cabling, &error), &error))
            continue;
        REQUIRE(cabling.size >= settings.size); /* it may list ranks that are yet to join */
        check(&cabling, settings.rank);
        free(cabling.row);
    }
    return 0;
}
