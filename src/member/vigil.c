#include "member/vigil.h"

typedef struct cv_lookout lookout;

static void reset(lookout *at, uint64_t nonce)
{
    cv_probe_destroy(at->probe);
    *at = (lookout){.nonce = nonce};
}

/* Returns the contact's answer, if it is there to give one. */
static const cv_tell *look(lookout *at, cv_engine *engine, const cv_contact *contact)
{
    if (at->nonce != contact->nonce)
        reset(at, contact->nonce);
    if (at->gone || (!at->probe && !(at->probe = cv_probe_create(engine, contact))))
        return NULL;
    cv_line_tick(at->probe);
    const cv_tell *tell = cv_line_answer(at->probe);
    if (!cv_probe_found_gone(at->probe, at->nonce) && !(tell && tell->stance == CV_STANCE_RETIRED))
        return tell;
    reset(at, contact->nonce);
    at->gone = true;
    return NULL;
}

cv_finding cv_vigil_keep(cv_vigil *vigil, cv_engine *engine, cv_record *record)
{
    const cv_record *latest = NULL;
    bool all_gone = true;
    for (int i = 0; i < record->count; i++) {
        const cv_tell *tell = look(&vigil->lookouts[i], engine, &record->contacts[i]);
        all_gone &= vigil->lookouts[i].gone;
        if (tell && tell->is_member && tell->record.id == record->id &&
            (!latest || tell->record.epoch > latest->epoch))
            latest = &tell->record;
    }
    if (latest && latest->epoch > record->epoch)
        *record = *latest;
    return latest ? CV_FINDING_RUNS : all_gone ? CV_FINDING_ENDED : CV_FINDING_NONE;
}

void cv_vigil_end(cv_vigil *vigil)
{
    for (int i = 0; i < CV_CONTACTS; i++)
        reset(&vigil->lookouts[i], 0);
}
