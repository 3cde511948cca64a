/*
 * Trains a perceptron while ranks die and others join. The loop to copy is in train() and main().
 *
 *   covey run --elastic 2:4 -- elastic --drill
 *
 * In a drill, steps are slow enough to watch, and the first rank kills itself part way.
 */
#include <signal.h>
#include <stdbool.h>
#include <string.h>
#include <time.h>

#include "example.h"

#define FEATURES 16
#define BATCH 256
#define STEPS 300
#define TEST_SAMPLES 2000
#define PATIENCE_SECONDS 60

/* All that a joiner needs, besides the step. */
typedef struct state {
    float weights[FEATURES];
    int founders;
} state;

static bool is_drill;

/* ---- The model ------------------------------------------------------------------------------- */

/* Any rank can make any sample. Returns its label: on which side of a fixed plane it lies. */
static float make_sample(uint64_t number, float *features)
{
    float side = 0;
    for (int i = 0; i < FEATURES; i++) {
        uint64_t bits = (number * FEATURES + (uint64_t)i + 1) * 0x9e3779b97f4a7c15;
        bits = (bits ^ bits >> 32) * 0xd6e8feb86659fd93;
        features[i] = (float)(bits >> 40) / (1 << 23) - 1;
        side += features[i] * (float)(i % 5 - 2);
    }
    return side > 0 ? 1 : -1;
}

/* Returns whether the weights get that sample wrong, and if so adds to `update`. */
static bool try_sample(const float *weights, uint64_t number, float *update)
{
    float features[FEATURES], label = make_sample(number, features), guess = 0;
    for (int i = 0; i < FEATURES; i++)
        guess += weights[i] * features[i];
    if (guess * label > 0)
        return false;
    for (int i = 0; i < FEATURES; i++)
        update[i] += label * features[i];
    return true;
}

static double accuracy(const float *weights)
{
    float unused[FEATURES] = {0};
    int right = 0;
    for (uint64_t number = 0; number < TEST_SAMPLES; number++)
        right += !try_sample(weights, number, unused);
    return (double)right / TEST_SAMPLES;
}

/* ---- Training -------------------------------------------------------------------------------- */

/* However many ranks there are, they share out the same batch. A failed step changes nothing. */
static covey_status take_step(covey_comm *world, state *model, uint64_t *step)
{
    float update[FEATURES] = {0};
    for (int i = covey_rank(world); i < BATCH; i += covey_size(world))
        try_sample(model->weights, TEST_SAMPLES + *step * BATCH + (uint64_t)i, update);
    covey_status status =
        covey_allreduce(world, update, update, FEATURES, COVEY_F32, COVEY_SUM, NULL);
    if (status != COVEY_OK)
        return status;
    for (int i = 0; i < FEATURES; i++)
        model->weights[i] += update[i];
    ++*step;
    return COVEY_OK;
}

/* Returns whether the drill needs another step: it lasts until the lost rank is replaced. */
static bool drill(covey_comm *world, const state *model, uint64_t step)
{
    if (step == STEPS / 3 && covey_member_id(world, covey_rank(world)) == 0)
        raise(SIGKILL);
    nanosleep(&(struct timespec){.tv_nsec = 5000000}, NULL);
    return covey_size(world) < model->founders && step < (uint64_t)STEPS * 20;
}

static covey_status finish(covey_comm *world, const state *model)
{
    state first = *model;
    covey_status status = covey_broadcast(world, first.weights, FEATURES, COVEY_F32, 0, NULL);
    if (status != COVEY_OK)
        return status;
    for (int i = 0; i < FEATURES; i++)
        EXPECT(model->weights[i] == first.weights[i]);
    /* Unlike a barrier, this ends alike everywhere, so none exits while others go to recover. */
    return covey_agree(world, &(uint64_t){0});
}

/* Goes on until training is over, a call fails, or a resize gives a *next world. */
static covey_status train(covey_comm *world, state *model, uint64_t *step, covey_comm **next)
{
    /* Joiners know nothing, and after a failure some ranks may be one step ahead. */
    covey_status status = covey_share_state(world, model, sizeof *model, step);
    if (status == COVEY_OK && is_drill && covey_rank(world) == 0)
        printf("step %d: %d ranks, %.1f%% right\n", (int)*step, covey_size(world),
               100 * accuracy(model->weights));

    while (status == COVEY_OK && !*next) {
        bool is_overtime = is_drill && drill(world, model, *step);
        if (*step >= STEPS && !is_overtime)
            return finish(world, model);
        status = take_step(world, model, step);
        if (status == COVEY_OK)
            status = covey_resize(world, next);
    }
    return status;
}

/* With too few ranks to go on, it waits for a partition to heal or for replacements. */
static covey_status recover(covey_comm *world, covey_comm **next)
{
    if (covey_rank(world) == covey_size(world) - 1)
        printf("%s\n", covey_last_error());
    time_t limit = time(NULL) + PATIENCE_SECONDS;
    covey_status status;
    do
        status = covey_recover(world, next);
    while (status == COVEY_ERR_NO_QUORUM && time(NULL) < limit);
    return status;
}

int main(int argc, char **argv)
{
    is_drill = argc == 2 && strcmp(argv[1], "--drill") == 0;
    if (argc > 1 && !is_drill) {
        fprintf(stderr, "usage: %s [--drill]\n", argv[0]);
        return EXIT_FAILURE;
    }
    setvbuf(stdout, NULL, _IOLBF, 0);

    covey_comm *world;
    CHECK(covey_init(NULL, &world));
    state model = {.founders = covey_size(world)};
    uint64_t step = 0;
    for (;;) {
        covey_comm *next = NULL;
        if (train(world, &model, &step, &next) != COVEY_OK)
            CHECK(recover(world, &next));
        if (!next)
            break;
        CHECK(covey_close(world));
        world = next;
    }

    EXPECT(accuracy(model.weights) > 0.95);
    if (covey_rank(world) == 0)
        printf("done after %d steps: %d identical replicas, %.1f%% right\n", (int)step,
               covey_size(world), 100 * accuracy(model.weights));
    CHECK(covey_close(world));
    return 0;
}
