#include "launch/gatherer.h"

#include <stdlib.h>

#include "os/clock.h"

static covey_status note_failure(cv_gatherer *self)
{
    cv_error *error = &self->failure;
    covey_status status = error->status;
    return cv_blame(error, status, error->rank, "under %s: cannot meet the other ranks %s: %s",
                    self->place.launcher, self->kind->name, error->text);
}

covey_status cv_gatherer_open(const cv_launch *place, cv_time timeout, cv_gatherer **gatherer,
                              cv_error *error)
{
    const cv_gatherer_kind *kind = place->venue == CV_MEET_BY_PMI    ? &cv_gatherer_by_pmi
                                   : place->venue == CV_MEET_BY_PMIX ? &cv_gatherer_by_pmix
                                                                     : &cv_gatherer_on_host;
    cv_gatherer *self = calloc(1, kind->bytes);
    if (!self)
        return cv_fail(error, COVEY_ERR_RESOURCE, "out of memory");
    self->kind = kind;
    self->place = *place;
    self->timeout = timeout;
    self->deadline = cv_deadline(cv_clock_now(), timeout);
    if (kind->open(self, &self->failure) != COVEY_OK)
        return cv_gatherer_close(self, note_failure(self), error);
    *gatherer = self;
    return COVEY_OK;
}

int cv_gatherer_call(void *gatherer, const void *mine, void *all, size_t bytes)
{
    cv_gatherer *self = gatherer;
    if (self->failure.status != COVEY_OK)
        return -1;
    self->deadline = cv_deadline(cv_clock_now(), self->timeout);
    self->round++;
    if (self->kind->gather(self, mine, all, bytes, &self->failure) == COVEY_OK)
        return 0;
    note_failure(self);
    return -1;
}

covey_status cv_gatherer_close(cv_gatherer *gatherer, covey_status status, cv_error *error)
{
    if (!gatherer)
        return status;
    if (status != COVEY_OK && gatherer->failure.status != COVEY_OK) {
        *error = gatherer->failure;
        status = error->status;
    }
    gatherer->kind->close(gatherer);
    free(gatherer);
    return status;
}

covey_status cv_gatherer_fail_late(const cv_gatherer *gatherer, cv_error *error)
{
    return cv_fail(error, COVEY_ERR_TIMEOUT, "not every rank called covey_init within %.1f s",
                   cv_seconds(gatherer->timeout));
}
