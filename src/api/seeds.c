#include "api/seeds.h"

#include "os/clock.h"

#define LOOKUP_INTERVAL (250 * CV_MILLISECOND)

static bool is_local(const cv_address *address)
{
    cv_address source;
    return cv_address_is_loopback(address) ||
           (cv_address_source_for(address, &source) && cv_address_same_host(&source, address));
}

static covey_status look_up(cv_listed_seed *seed, const cv_host_port *entry, cv_error *error)
{
    size_t count;
    CV_TRY(cv_address_resolve(entry->host, entry->port, seed->addresses, CV_SEED_ADDRESSES, &count,
                              error));
    seed->address_count = count;
    for (size_t i = 0; i < count; i++)
        seed->is_local |= is_local(&seed->addresses[i]);
    return COVEY_OK;
}

/* Returns how many are known now. `error` is about one that is not. */
static int look_up_rest(cv_founder *founder, const cv_host_list *list, cv_error *error)
{
    int known = 0;
    for (int i = 0; i < list->count; i++) {
        cv_listed_seed *seed = &founder->seeds[i];
        known += seed->address_count > 0 || look_up(seed, &list->at[i], error) == COVEY_OK;
    }
    return known;
}

/* A scheduler may register a seed's name only after this process has started. */
covey_status cv_seeds_find(cv_founder *founder, const cv_settings *settings, const cv_log *log,
                           cv_error *error)
{
    const cv_host_list *list = &settings->seed;
    cv_time deadline = cv_deadline(cv_clock_now(), settings->timeout);
    /* Rank 0 listens on all its addresses, whatever its own name means here. */
    bool needs_none = !founder->wants_rank && settings->rank == 0;
    for (bool first = true;; first = false) {
        int known = look_up_rest(founder, list, error);
        if (known == list->count || needs_none)
            return COVEY_OK;
        if (known > list->count / 2) {
            cv_warn(log, "doing without a seed: %s", error->text);
            return COVEY_OK;
        }
        covey_status status = error->status;
        if (status != COVEY_ERR_CONFIG || cv_clock_now() >= deadline)
            return cv_fail(error, status, "cannot find the seed: %s", error->text);
        if (first)
            cv_warn(log, "cannot find the seed yet: %s", error->text);
        cv_clock_sleep(LOOKUP_INTERVAL);
    }
}

size_t cv_seeds_first(const cv_founder *founder, const cv_settings *settings,
                      cv_address addresses[CV_SEED_ADDRESSES])
{
    const cv_listed_seed *best = &founder->seeds[0];
    for (int i = 1; i < settings->seed.count; i++) {
        if (founder->seeds[i].address_count > 0 && (best->address_count == 0 || best->is_local))
            best = &founder->seeds[i];
    }
    memcpy(addresses, best->addresses, sizeof best->addresses);
    return best->address_count;
}

/* A host that no entry seems to name may be behind one, through NAT. */
bool cv_seeds_may_be_at(const cv_founder *founder, const cv_settings *settings, int entry)
{
    for (int i = 0; i < settings->seed.count; i++) {
        if (founder->seeds[i].is_local)
            return founder->seeds[entry].is_local;
    }
    return entry == 0;
}

bool cv_seeds_have_port(const cv_settings *settings, uint16_t port)
{
    for (int i = 0; i < settings->seed.count; i++) {
        if (settings->seed.at[i].port == port)
            return true;
    }
    return false;
}
