#include "member/roster.h"

#include <stdlib.h>

#include "base/hash.h"

covey_status cv_roster_read_card(const uint8_t *bytes, cv_card *card, cv_error *error)
{
    if (cv_card_decode(bytes, card))
        return COVEY_OK;
    if (card->terms.protocol == CV_PROTOCOL)
        return cv_fail(error, COVEY_ERR_SYSTEM, "a rank's description of itself arrived garbled");
    return cv_fail(error, COVEY_ERR_CONFIG,
                   "the ranks run different versions of Covey, with protocols %u and %u",
                   card->terms.protocol, CV_PROTOCOL);
}

covey_status cv_roster_compare(const cv_card *first, const cv_card *other, cv_error *error)
{
    const cv_terms *a = &first->terms, *b = &other->terms;
    bool sizes = a->size != b->size;
    int rank = (int)other->member.index;
    if (sizes || a->segment != b->segment) {
        const char *setting = sizes ? "size" : "segment";
        return cv_blame(error, COVEY_ERR_CONFIG, rank,
                        "the ranks disagree on `%s`: %s has %u, %s has %u", setting,
                        cv_card_name(other).text, sizes ? b->size : b->segment,
                        cv_card_name(first).text, sizes ? a->size : a->segment);
    }
    if (a->reproducible != b->reproducible) {
        return cv_blame(error, COVEY_ERR_CONFIG, rank,
                        "the ranks disagree on `reproducible`: %s has it %s, %s has it %s",
                        cv_card_name(other).text, b->reproducible ? "on" : "off",
                        cv_card_name(first).text, a->reproducible ? "on" : "off");
    }
    bool same_topology =
        a->topology.shape == b->topology.shape && a->topology.degree == b->topology.degree;
    const char *differing = !same_topology                 ? "topology"
                            : a->min_size != b->min_size   ? "min_size"
                            : a->max_size != b->max_size   ? "max_size"
                            : a->quorum != b->quorum       ? "quorum"
                            : a->on_loss != b->on_loss     ? "on_loss"
                            : a->job != b->job             ? "job"
                            : a->algorithm != b->algorithm ? "algorithm"
                                                           : NULL;
    if (differing) {
        return cv_blame(error, COVEY_ERR_CONFIG, rank,
                        "the ranks disagree on `%s`: %s and %s differ", differing,
                        cv_card_name(other).text, cv_card_name(first).text);
    }
    return COVEY_OK;
}

static covey_status read_all(cv_card *roster, uint32_t size, const uint8_t *cards, cv_error *error)
{
    for (uint32_t index = 0; index < size; index++) {
        CV_TRY(cv_roster_read_card(cards + (size_t)index * CV_CARD_BYTES, &roster[index], error));
        CV_TRY(cv_roster_compare(&roster[0], &roster[index], error));
        if (roster[index].member.index != index) {
            return cv_blame(error, COVEY_ERR_CONFIG, (int)index,
                            "%s is at position %u of the all-gather",
                            cv_card_name(&roster[index]).text, index);
        }
    }
    return COVEY_OK;
}

covey_status cv_roster_install(cv_engine *engine, const uint8_t *cards, cv_error *error)
{
    uint32_t size = engine->self.terms.size;
    cv_card *roster = calloc(size, sizeof *roster);
    if (!roster)
        return cv_fail(error, COVEY_ERR_RESOURCE, "out of memory for the roster");

    covey_status status = read_all(roster, size, cards, error);
    if (status == COVEY_OK && roster[engine->self.member.index].nonce != engine->self.nonce)
        status = cv_fail(error, COVEY_ERR_CONFIG, "another process has taken this rank");
    if (status != COVEY_OK) {
        free(roster);
        return status;
    }
    uint64_t job_id = 0;
    for (uint32_t index = 0; index < size; index++)
        job_id = cv_hash_word(job_id, roster[index].nonce);
    return cv_engine_set_roster(engine, roster, size, job_id, error);
}

bool cv_roster_take_rank(cv_engine *engine, const uint8_t *cards, uint32_t count)
{
    cv_card *self = &engine->self, card;
    for (uint32_t index = 0; index < count && count <= self->terms.size; index++) {
        if (!cv_card_decode(cards + (size_t)index * CV_CARD_BYTES, &card) ||
            card.nonce != self->nonce)
            continue;
        self->member = (cv_member){index, index};
        self->leader = self->position = index;
        self->rank = (int)index;
        self->terms.size = count;
        return true;
    }
    return false;
}

bool cv_roster_could_share(const cv_card *a, const cv_card *b)
{
    return (a->links & b->links & CV_LINK_BIT(CV_LINK_SHM)) && a->host.network == b->host.network &&
           a->host.user == b->host.user;
}

uint32_t cv_roster_neighbourhood(const cv_engine *engine, int *count)
{
    uint32_t lowest = engine->self.member.index;
    *count = 1;
    for (uint32_t index = 0; index < engine->size; index++) {
        if (index != engine->self.member.index &&
            cv_roster_could_share(&engine->self, &engine->roster[index])) {
            lowest = (uint32_t)cv_min(lowest, index);
            ++*count;
        }
    }
    return lowest;
}

/* Hosts need one link that every rank allows, so that no pair is left without a way. */
static covey_status check_links(const cv_engine *engine, const cv_card *elsewhere, cv_error *error)
{
    unsigned common = CV_ALL_LINKS & ~CV_LINK_BIT(CV_LINK_SHM);
    for (uint32_t index = 0; index < engine->size; index++) {
        common &= engine->roster[index].links;
        if (!common) {
            return cv_blame(error, COVEY_ERR_CONFIG, (int)index,
                            "%s shares no memory with rank 0, and the `links` of %s leave no "
                            "network link that every rank allows",
                            cv_card_name(elsewhere).text,
                            cv_card_name(&engine->roster[index]).text);
        }
    }
    return COVEY_OK;
}

covey_status cv_roster_place(cv_engine *engine, const uint8_t *parts, size_t part_bytes,
                             cv_error *error)
{
    cv_card *roster = engine->roster;
    const cv_card *elsewhere = NULL;
    for (uint32_t index = 0; index < engine->size; index++) {
        cv_reader reader = cv_reader_of(parts + index * part_bytes, part_bytes);
        uint32_t leader = cv_get_u32(&reader);
        bool sound = leader == index || (leader < index && roster[leader].leader == leader &&
                                         cv_roster_could_share(&roster[leader], &roster[index]));
        if (!sound)
            return cv_fail(error, COVEY_ERR_SYSTEM, "rank %u's placement arrived garbled", index);
        roster[index].leader = leader;
        if (leader != 0 && !elsewhere)
            elsewhere = &roster[index];
    }
    if (elsewhere)
        CV_TRY(check_links(engine, elsewhere, error));
    engine->placed = true;
    return COVEY_OK;
}
