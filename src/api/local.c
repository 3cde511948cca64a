/* covey_init_local: a thread for each rank, and an all-gather in memory between them. */
#include <stdio.h>
#include <stdlib.h>

#include "api/comm.h"

typedef struct member {
    struct meeting *meeting;
    pthread_t thread;
    int rank;
    const void *mine;
    uint8_t *all;
} member;

typedef struct meeting {
    const covey_options *options;
    covey_comm **worlds;
    int size;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    int present;
    unsigned round;
    cv_error first_failure; /* once set, no round can complete */
    member members[];
} meeting;

static void exchange(meeting *place, size_t bytes)
{
    for (int to = 0; to < place->size; to++) {
        for (int from = 0; from < place->size; from++)
            memcpy(place->members[to].all + (size_t)from * bytes, place->members[from].mine, bytes);
    }
    place->present = 0;
    place->round++;
    pthread_cond_broadcast(&place->changed);
}

/* It needs no deadline of its own: every other rank either comes or fails within its own. */
static int allgather(void *context, const void *mine, void *all, size_t bytes)
{
    member *self = context;
    meeting *place = self->meeting;
    pthread_mutex_lock(&place->lock);
    self->mine = mine;
    self->all = all;
    unsigned round = place->round;
    if (place->first_failure.status == COVEY_OK && ++place->present == place->size)
        exchange(place, bytes);
    while (place->round == round && place->first_failure.status == COVEY_OK)
        pthread_cond_wait(&place->changed, &place->lock);
    int failed = place->round == round;
    pthread_mutex_unlock(&place->lock);
    return failed;
}

static void give_up(meeting *place, const cv_error *why)
{
    pthread_mutex_lock(&place->lock);
    /* A rank may see another go before that one has said why. */
    covey_status known = place->first_failure.status;
    if (known == COVEY_OK || (known == COVEY_ERR_PEER_LOST && why->status == COVEY_ERR_RESOURCE))
        place->first_failure = *why;
    pthread_cond_broadcast(&place->changed);
    pthread_mutex_unlock(&place->lock);
}

static void *form_rank(void *argument)
{
    member *self = argument;
    meeting *place = self->meeting;
    covey_options options = *place->options;
    options.settings.rank = self->rank;
    options.allgather = allgather;
    options.allgather_context = self;

    cv_error error;
    if (cv_comm_open_world(&options, &place->worlds[self->rank], &error) != COVEY_OK)
        give_up(place, &error);
    cv_wipe(&options, sizeof options);
    return NULL;
}

static covey_status form_all(const covey_options *options, int size, covey_comm **worlds,
                             cv_error *error)
{
    meeting *place = calloc(1, sizeof *place + (size_t)size * sizeof(member));
    if (!place)
        return cv_fail(error, COVEY_ERR_RESOURCE, "out of memory");
    place->options = options;
    place->worlds = worlds;
    place->size = size;
    pthread_mutex_init(&place->lock, NULL);
    cv_cond_init(&place->changed);

    int started = 0;
    for (; started < size; started++) {
        member *next = &place->members[started];
        next->meeting = place;
        next->rank = started;
        if (cv_thread_start(&next->thread, "covey-init", form_rank, next, error) != COVEY_OK) {
            give_up(place, error);
            break;
        }
    }
    for (int rank = 0; rank < started; rank++)
        pthread_join(place->members[rank].thread, NULL);

    *error = place->first_failure;
    pthread_cond_destroy(&place->changed);
    pthread_mutex_destroy(&place->lock);
    free(place);
    return error->status;
}

/* What places a rank is this function's to say, whatever the options and the environment hold. Each
 * such setting has a value while the environment is read, so that its variable is passed over. */
static covey_status resolve(const covey_options *options, int size, covey_options *resolved,
                            cv_error *error)
{
    static const char *const unused[][2] = {
        {"seed", "a:1"}, {"port", "0"}, {"advertise", "a"}, {"join", "a:1"}};
    const size_t unused_count = sizeof unused / sizeof *unused;
    cv_settings *settings = &resolved->settings;
    char size_text[16];
    snprintf(size_text, sizeof size_text, "%d", size);

    cv_options_copy(options, resolved);
    CV_TRY(cv_settings_set(settings, "size", size_text, error));
    CV_TRY(cv_settings_set(settings, "rank", "0", error));
    for (size_t i = 0; i < unused_count; i++)
        CV_TRY(cv_settings_set(settings, unused[i][0], unused[i][1], error));
    CV_TRY(cv_options_load(resolved, error));
    for (size_t i = 0; i < unused_count; i++)
        CV_TRY(cv_settings_set(settings, unused[i][0], NULL, error));
    return COVEY_OK;
}

covey_status covey_init_local(const covey_options *options, int size, covey_comm **worlds)
{
    if (!worlds)
        return cv_bad_argument("covey_init_local: worlds is NULL");
    if (size < 1 || size > CV_MAX_RANKS)
        return cv_bad_argument("covey_init_local: size is %d, not 1 to %d", size, CV_MAX_RANKS);
    for (int rank = 0; rank < size; rank++)
        worlds[rank] = NULL;

    cv_error error;
    covey_options resolved;
    covey_status status = resolve(options, size, &resolved, &error);
    if (status == COVEY_OK)
        status = form_all(&resolved, size, worlds, &error);
    cv_wipe(&resolved, sizeof resolved);
    if (status == COVEY_OK)
        return COVEY_OK;

    for (int rank = 0; rank < size; rank++) {
        covey_close(worlds[rank]);
        worlds[rank] = NULL;
    }
    *cv_last_error() = error;
    return status;
}
