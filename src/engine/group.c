#include "engine/group.h"

#include <stdlib.h>

#include "engine/board.h"

covey_status cv_group_init_world(cv_group *group, cv_engine *engine, cv_error *error)
{
    uint32_t *members = malloc(engine->size * sizeof *members);
    if (!members)
        return cv_fail(error, COVEY_ERR_RESOURCE, "out of memory for the list of ranks");
    for (uint32_t index = 0; index < engine->size; index++)
        members[index] = index;

    *group = (cv_group){.engine = engine,
                        .id = engine->job_id,
                        .rank = (int)engine->self.member.index,
                        .size = (int)engine->size,
                        .members = members,
                        .late_timeout = engine->settings->late_timeout,
                        .awaited = COVEY_NO_PEER,
                        .laggard.rank = COVEY_NO_PEER,
                        .broken_from = CV_UNBROKEN};
    cv_list_append(&engine->groups, &group->node);
    return COVEY_OK;
}

void cv_group_destroy(cv_group *group)
{
    if (!group->members)
        return;
    cv_list_remove(&group->node);
    cv_board_destroy(group->board);
    free(group->members);
    group->members = NULL;
}

void cv_group_break(cv_group *group, uint64_t from, const cv_error *cause)
{
    /* Nothing can break a collective that has ended, so a cause that reaches back no further than
     * the next one is not the first. */
    from = cv_max(from, group->finished.sequence + 1);
    if (from >= group->broken_from)
        return;
    group->broken_from = from;
    group->cause = *cause;
}
