/* The shared-memory link: puts its calls, pipes, segments and doorbell behind cv_link_ops. */
#include "link/shm/shm.h"

#include <stdlib.h>
#include <string.h>

#include "link/shm/pipe.h"
#include "link/shm/segment.h"
#include "os/random.h"

static void on_request(cv_call *call)
{
    if (call->request.kind == CV_CALL_PIPE)
        cv_shm_accept_pipe(call);
    else
        cv_shm_accept_fetch(call);
}

/* The thread that answers may not be the one that sleeps, so the nudge is handed on. */
static void on_bell(cv_watch *watch, unsigned events)
{
    (void)events;
    cv_shm *shm = CV_CONTAINER(watch, cv_shm, bell_watch);
    cv_doorbell_answer(&shm->bell);
    cv_poller_wake(shm->board.config.poller);
}

static void nudge(cv_link *link, const cv_address *address)
{
    cv_shm *shm = cv_shm_of(link);
    int code = cv_doorbell_ring(&shm->bell, address);
    if (code != 0)
        cv_warn(shm->board.config.log, "cannot wake the process at %s: %s",
                cv_address_format(address).text, strerror(code));
}

static void tie(cv_link *link, _Atomic uint32_t *word)
{
    cv_shm *shm = cv_shm_of(link);
    if (word && !shm->tripwire)
        shm->tripwire = cv_tripwire_create();
    if (shm->tripwire)
        cv_tripwire_tie(shm->tripwire, word);
}

static bool poll_link(cv_link *link, cv_time now)
{
    cv_shm *shm = cv_shm_of(link);
    bool worked = cv_switchboard_poll(&shm->board, now);
    return cv_shm_poll_pipes(shm) || worked;
}

static cv_time prepare_sleep(cv_link *link)
{
    cv_shm *shm = cv_shm_of(link);
    return cv_shm_pipes_may_sleep(shm) ? cv_switchboard_due(&shm->board) : 0;
}

static void destroy(cv_link *link)
{
    cv_shm *shm = cv_shm_of(link);
    cv_tripwire_destroy(shm->tripwire);
    cv_shm_destroy_pipes(shm);
    cv_poller_remove(shm->board.config.poller, &shm->bell_watch);
    cv_doorbell_close(&shm->bell);
    cv_switchboard_close(&shm->board);
    free(shm);
}

static const cv_sharing_ops sharing_ops = {
    .publish = cv_shm_publish,
    .retract = cv_shm_retract,
    .fetch = cv_shm_fetch,
    .release = cv_shm_release,
    .nudge = nudge,
    .tie = tie,
};

static const cv_link_ops ops = {
    .dial = cv_shm_dial,
    .write = cv_shm_write,
    .close = cv_shm_close,
    .poll = poll_link,
    .prepare_sleep = prepare_sleep,
    .destroy = destroy,
    .sharing = &sharing_ops,
};

static covey_status open_bell(cv_shm *shm, cv_poller *poller, cv_error *error)
{
    covey_status status = cv_doorbell_open(&shm->bell, &shm->link.address, error);
    if (status == COVEY_OK) {
        shm->bell_watch = (cv_watch){.fd = shm->bell.fd, .wanted = CV_READABLE, .ready = on_bell};
        status = cv_poller_add(poller, &shm->bell_watch, error);
    }
    if (status != COVEY_OK)
        cv_doorbell_close(&shm->bell);
    return status;
}

covey_status cv_shm_create(const cv_link_config *config, cv_link **link, cv_error *error)
{
    cv_address address = {.family = CV_FAMILY_LOCAL};
    CV_TRY(cv_random(address.bytes, sizeof address.bytes, error));

    cv_shm *shm = calloc(1, sizeof *shm);
    if (!shm)
        return cv_fail(error, COVEY_ERR_RESOURCE, "out of memory for the shared-memory link");
    shm->link = (cv_link){.ops = &ops, .kind = CV_LINK_SHM, .address = address};
    shm->kernels = cv_kernels_best();
    cv_list_init(&shm->pipes);
    cv_list_init(&shm->published);

    covey_status status = open_bell(shm, config->poller, error);
    if (status != COVEY_OK) {
        free(shm);
        return status;
    }
    status = cv_switchboard_open(&shm->board, &shm->link, config, on_request, error);
    if (status != COVEY_OK) {
        destroy(&shm->link);
        return status;
    }
    *link = &shm->link;
    return COVEY_OK;
}
