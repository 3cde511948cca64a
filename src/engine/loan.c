#include "engine/loan.h"

#include <stdlib.h>

#include "engine/heap.h"
#include "os/shared_memory.h"

typedef struct ledger {
    _Atomic uint32_t revoked;
    _Atomic uint32_t borrowers[CV_SLABS]; /* the other seats that have mapped each */
} ledger;

_Static_assert(sizeof(ledger) == CV_LEDGER_BYTES, "a ledger is one line");

typedef enum terms_kind {
    COPIED,
    COPIED_FROM_SLAB,
    LENT
} terms_kind;

/* The inline bytes of a slot. */
typedef struct terms {
    uint32_t kind, slab;
    uint64_t offset;
} terms;

/* Another rank's slab, which the boards that seat it share. */
typedef struct mapping {
    cv_list node;
    uint64_t label;
    cv_segment *segment; /* NULL while it is fetched, or if that has failed */
    unsigned users;
} mapping;

struct cv_account {
    mapping *mapping;
    bool counted; /* among the slab's borrowers */
};

static ledger *ledger_of(const cv_board *board, int seat)
{
    return (ledger *)board->ledgers + seat;
}

static void note(cv_board *board, cv_channel channel, int seat, const void *lent)
{
    cv_creditor *creditor = &board->creditors[seat];
    uint8_t *home = creditor->home[channel];
    creditor->home[channel] = NULL;
    creditor->lent[channel] = lent != NULL;
    creditor->housed[channel] = home && !lent;
    if (!home)
        home = cv_board_slot(board, channel, seat)->data + CV_SLOT_INLINE;
    creditor->data[channel] = lent ? (uint8_t *)lent : home;
}

void cv_loan_offer(cv_board *board, cv_channel channel, const void *data, size_t bytes)
{
    terms offered = {.kind = COPIED};
    unsigned slab;
    size_t offset;
    if (data && cv_heap_find(board->group->engine, data, bytes, &slab, &offset)) {
        uint32_t borrowers = atomic_load(&ledger_of(board, board->seat)->borrowers[slab]);
        bool mapped = borrowers == (uint32_t)board->seats - 1;
        offered = (terms){mapped ? LENT : COPIED_FROM_SLAB, slab, offset};
    }
    memcpy(cv_board_slot(board, channel, board->seat)->data, &offered, sizeof offered);
    note(board, channel, board->seat, offered.kind == LENT ? data : NULL);
}

/* ---- Mapping --------------------------------------------------------------------------------- */

static mapping *find_mapping(cv_engine *engine, uint64_t label)
{
    CV_LIST_EACH (node, &engine->borrowed) {
        if (CV_CONTAINER(node, mapping, node)->label == label)
            return CV_CONTAINER(node, mapping, node);
    }
    return NULL;
}

/* Any failure only means that the owner goes on copying. */
static mapping *use_mapping(cv_board *board, int seat, unsigned slab)
{
    cv_engine *engine = board->group->engine;
    const cv_card *owner = cv_group_card(board->group, board->ranks[seat]);
    uint64_t label = cv_slab_label(engine, owner->member, slab);
    mapping *found = find_mapping(engine, label);
    if (!found && (found = calloc(1, sizeof *found))) {
        cv_error error;
        found->label = label;
        cv_list_append(&engine->borrowed, &found->node);
        if (board->link->ops->sharing->fetch(board->link, &owner->local, label, cv_slab_bytes(slab),
                                             &error) != COVEY_OK)
            cv_loans_on_fetched(engine, label, NULL, error.text);
    }
    if (found)
        found->users++;
    return found;
}

bool cv_loans_on_fetched(cv_engine *engine, uint64_t label, cv_segment *segment, const char *detail)
{
    mapping *found = find_mapping(engine, label);
    if (!found || found->segment)
        return false;
    found->segment = segment;
    if (segment)
        cv_shared_protect(segment->base, segment->bytes);
    else
        cv_info(engine->log, "another rank's memory cannot be mapped, and will be copied: %s",
                detail);
    return true;
}

static void prepare_to_borrow(cv_board *board, int seat, unsigned slab)
{
    cv_creditor *creditor = &board->creditors[seat];
    if (!creditor->accounts && !(creditor->accounts = calloc(CV_SLABS, sizeof(cv_account))))
        return;
    cv_account *account = &creditor->accounts[slab];
    if (!account->mapping)
        account->mapping = use_mapping(board, seat, slab);
    if (!account->counted && account->mapping && account->mapping->segment) {
        account->counted = true;
        atomic_fetch_add(&ledger_of(board, seat)->borrowers[slab], 1);
    }
}

void cv_loans_end(cv_board *board)
{
    for (int seat = 0; seat < board->seats; seat++) {
        cv_account *accounts = board->creditors[seat].accounts;
        for (unsigned slab = 0; accounts && slab < CV_SLABS; slab++) {
            mapping *used = accounts[slab].mapping;
            if (!used || --used->users > 0)
                continue;
            if (used->segment)
                board->link->ops->sharing->release(board->link, used->segment);
            cv_list_remove(&used->node);
            free(used);
        }
        free(accounts);
    }
}

/* ---- Borrowing ------------------------------------------------------------------------------- */

bool cv_loan_borrow(cv_board *board, cv_channel channel, int seat, size_t bytes)
{
    terms offered;
    memcpy(&offered, cv_board_slot(board, channel, seat)->data, sizeof offered);
    note(board, channel, seat, NULL);
    if (offered.kind == COPIED)
        return true;
    if (offered.slab >= CV_SLABS)
        return false;
    if (offered.kind != LENT) {
        prepare_to_borrow(board, seat, offered.slab);
        return true;
    }
    const cv_account *accounts = board->creditors[seat].accounts;
    if (!accounts || !accounts[offered.slab].counted)
        return false;
    const cv_segment *slab = accounts[offered.slab].mapping->segment;
    if (offered.offset > slab->bytes || bytes > slab->bytes - offered.offset)
        return false;
    note(board, channel, seat, (const uint8_t *)slab->base + offered.offset);
    return true;
}

bool cv_loan_any(const cv_board *board, cv_channel channel)
{
    for (int seat = 0; seat < board->seats; seat++) {
        if (board->creditors[seat].lent[channel])
            return true;
    }
    return false;
}

/* As in a sequence lock: whoever has read a later write to the data also reads the flag. */
int cv_loan_revoked(const cv_board *board, cv_channel channel)
{
    atomic_thread_fence(memory_order_acquire);
    for (int seat = 0; seat < board->seats; seat++) {
        if (board->creditors[seat].lent[channel] && atomic_load(&ledger_of(board, seat)->revoked))
            return seat;
    }
    return -1;
}

void cv_loans_revoke(cv_board *board)
{
    atomic_store(&ledger_of(board, board->seat)->revoked, true);
    atomic_thread_fence(memory_order_seq_cst);
}
