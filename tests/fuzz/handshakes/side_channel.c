/* What follows the key over a caller's all-gather: who is ready, the cards, and the placement. */
#include "api/side_channel.h"
#include "fuzz/fake_wire.h"
#include "fuzz/handshakes/handshakes.h"

#define RANKS 3

/* ---- Readiness ------------------------------------------------------------------------------- */

static uint8_t last_part[1 + CV_ERROR_BYTES];

static int keep_part(void *context, const void *mine, void *all, size_t bytes)
{
    (void)context, (void)all;
    REQUIRE(bytes == sizeof last_part);
    memcpy(last_part, mine, bytes);
    return 1;
}

static int gather_readiness(void *context, const void *mine, void *all, size_t bytes)
{
    (void)context;
    for (size_t rank = 0; rank < RANKS; rank++)
        memcpy((uint8_t *)all + rank * bytes, rank == RANKS - 1 ? last_part : mine, bytes);
    meddle_in_place(SET_UP, all, RANKS * bytes);
    return 0;
}

/* Returns what a rank that is ready makes of the last one's status. */
static covey_status hear_of(covey_status last)
{
    covey_options options = {.settings.size = RANKS, .allgather = keep_part};
    cv_error error;
    cv_error_set(&error, last, COVEY_NO_PEER, "its port is in use");
    REQUIRE(cv_side_channel_ready(&options, last, &error) != COVEY_OK);

    options.allgather = gather_readiness;
    covey_status status = cv_side_channel_ready(&options, COVEY_OK, &error);
    fuzz_succeeded(status, &error);
    return status;
}

bool hear_that_all_are_ready(void)
{
    return hear_of(COVEY_OK) == COVEY_OK;
}

bool hear_that_one_is_not(void)
{
    return hear_of(COVEY_ERR_CONFIG) == COVEY_ERR_CONFIG;
}

/* ---- Cards ----------------------------------------------------------------------------------- */

static uint8_t parts[RANKS * CV_CARD_BYTES];

static int gather_parts(void *context, const void *mine, void *all, size_t bytes)
{
    (void)context, (void)mine;
    memcpy(all, parts, RANKS * bytes);
    meddle_in_place(SET_UP, all, RANKS * bytes);
    return 0;
}

/* Its driver has no thread, so nothing runs but the all-gathers. */
static cv_runtime *start(fake_wire *wire, int rank)
{
    cv_runtime *runtime = calloc(1, sizeof *runtime);
    REQUIRE(runtime);
    covey_options *options = &runtime->options;
    cv_settings_init(&options->settings);
    options->settings.rank = rank;
    options->settings.size = RANKS;
    options->settings.links = CV_LINK_BIT(CV_LINK_TCP);
    options->log = fuzz_log(rank);
    options->allgather = gather_parts;

    cv_address own = cv_address_loopback(CV_FAMILY_IPV4, (uint16_t)(WIRE_PORT + rank));
    cv_job_config config = {.settings = &options->settings,
                            .log = &options->log,
                            .links[CV_LINK_TCP] = wire_listen(wire, rank),
                            .now = cv_clock_now(),
                            .nonce = 1 + (uint64_t)rank,
                            .host = {.name = "host", .machine = 1, .network = 1},
                            .key_origin = "fuzzed",
                            .addresses = &own,
                            .address_count = 1};
    cv_driver_init(&runtime->driver);
    cv_job_start(&runtime->job, &config);
    return runtime;
}

static void gather_round(cv_runtime *const runtimes[RANKS], cv_stage stage)
{
    for (size_t rank = 0; rank < RANKS; rank++) {
        const cv_formation *formation = &runtimes[rank]->job.formation;
        if (formation->stage == stage)
            memcpy(parts + rank * formation->part_bytes, formation->part, formation->part_bytes);
    }
    for (size_t rank = 0; rank < RANKS; rank++) {
        if (runtimes[rank]->job.formation.stage != stage)
            continue;
        cv_driver_enter(&runtimes[rank]->driver);
        cv_side_channel_gather(runtimes[rank]);
        cv_driver_leave(&runtimes[rank]->driver);
    }
}

bool gather_cards(void)
{
    fake_wire wire;
    cv_runtime *runtimes[RANKS];
    wire_init(&wire, NULL, NULL);
    for (int rank = 0; rank < RANKS; rank++)
        runtimes[rank] = start(&wire, rank);
    gather_round(runtimes, CV_STAGE_CARDS);
    gather_round(runtimes, CV_STAGE_PLACEMENT);

    bool went_well = true;
    for (int rank = 0; rank < RANKS; rank++) {
        cv_job *job = &runtimes[rank]->job;
        const cv_error *error = &job->formation.request.error;
        went_well &= fuzz_succeeded(error->status, error);
        REQUIRE(job->formation.stage >= CV_STAGE_CONNECTING);
        cv_job_destroy(job);
        cv_driver_destroy(&runtimes[rank]->driver);
        free(runtimes[rank]);
    }
    wire_free(&wire);
    return went_well;
}
