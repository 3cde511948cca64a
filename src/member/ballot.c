#include "member/ballot.h"

#define NETWORK_LINKS (CV_LINK_BIT(CV_LINK_TCP) | CV_LINK_BIT(CV_LINK_QUIC))

/* ---- Contacts -------------------------------------------------------------------------------- */

cv_contact cv_contact_of(const cv_card *card)
{
    /* A rank whose data stays on its host still listens on TCP. */
    unsigned links = card->links & NETWORK_LINKS;
    cv_contact contact = {.nonce = card->nonce,
                          .network = card->host.network,
                          .links = (uint8_t)(links ? links : CV_LINK_BIT(CV_LINK_TCP)),
                          .port = card->port};
    for (int i = 0; i < card->address_count && contact.address_count < CV_CONTACT_ADDRESSES; i++) {
        if (!cv_address_is_loopback(&card->addresses[i]))
            contact.addresses[contact.address_count++] = card->addresses[i];
    }
    return contact;
}

static bool is_own(const cv_card *self, const cv_address *address)
{
    for (int i = 0; i < self->address_count; i++) {
        if (cv_address_same_host(&self->addresses[i], address))
            return true;
    }
    return false;
}

int cv_contact_locate(const cv_contact *contact, const cv_engine *engine,
                      cv_address found[CV_CONTACT_ADDRESSES])
{
    int count = 0;
    if (contact->network == engine->self.host.network) {
        found[count++] = cv_address_loopback(CV_FAMILY_IPV4, contact->port);
        return count;
    }
    for (int i = 0; i < contact->address_count; i++) {
        if (!is_own(&engine->self, &contact->addresses[i]))
            found[count++] = contact->addresses[i];
    }
    /* What is left is a process with another host name that shares this one's network. */
    if (count == 0)
        found[count++] = cv_address_loopback(CV_FAMILY_IPV4, contact->port);
    return count;
}

void cv_contact_routes(const cv_contact *contact, const cv_engine *engine, cv_routes *routes)
{
    cv_address found[CV_CONTACT_ADDRESSES];
    int count = cv_contact_locate(contact, engine, found);
    routes->count = 0;
    for (int i = 0; i < count; i++)
        cv_routes_add(routes, engine, &found[i], contact->links, CV_LANE_URGENT, false);
}

bool cv_record_describe(const cv_engine *engine, cv_record *record)
{
    uint64_t members = engine->view_size;
    bool includes_self = false;
    record->id = engine->job_id;
    /* Each arrival and each departure raises this. */
    record->epoch = 2 * (uint64_t)engine->next_id - members;
    record->count = (uint8_t)cv_min(members, CV_CONTACTS);
    for (unsigned i = 0; i < record->count; i++) {
        uint32_t index = engine->view[i * members / record->count];
        record->contacts[i] = cv_contact_of(&engine->roster[index]);
        includes_self |= index == engine->self.member.index;
    }
    return includes_self;
}

/* ---- The wire -------------------------------------------------------------------------------- */

static void put_contact(cv_writer *writer, const cv_contact *contact)
{
    cv_put_u64(writer, contact->nonce);
    cv_put_u64(writer, contact->network);
    cv_put_u8(writer, contact->links);
    cv_put_u16(writer, contact->port);
    cv_put_u8(writer, contact->address_count);
    for (int i = 0; i < contact->address_count; i++) {
        cv_put_u8(writer, contact->addresses[i].family);
        cv_put_u16(writer, contact->addresses[i].port);
        cv_put_bytes(writer, contact->addresses[i].bytes, sizeof contact->addresses[i].bytes);
    }
}

static uint8_t get_at_most(cv_reader *reader, uint8_t most)
{
    uint8_t value = cv_get_u8(reader);
    reader->failed |= value > most;
    return reader->failed ? 0 : value;
}

static void get_contact(cv_reader *reader, cv_contact *contact)
{
    contact->nonce = cv_get_u64(reader);
    contact->network = cv_get_u64(reader);
    contact->links = cv_get_u8(reader) & NETWORK_LINKS;
    contact->port = cv_get_u16(reader);
    contact->address_count = get_at_most(reader, CV_CONTACT_ADDRESSES);
    for (int i = 0; i < contact->address_count; i++) {
        cv_address *address = &contact->addresses[i];
        address->family = cv_get_u8(reader);
        address->port = cv_get_u16(reader);
        cv_get_bytes(reader, address->bytes, sizeof address->bytes);
        reader->failed |= address->family != CV_FAMILY_IPV4 && address->family != CV_FAMILY_IPV6;
    }
}

static void put_record(cv_writer *writer, const cv_record *record)
{
    cv_put_u64(writer, record->id);
    cv_put_u64(writer, record->epoch);
    cv_put_u8(writer, record->count);
    for (int i = 0; i < record->count; i++)
        put_contact(writer, &record->contacts[i]);
}

static void get_record(cv_reader *reader, cv_record *record)
{
    record->id = cv_get_u64(reader);
    record->epoch = cv_get_u64(reader);
    record->count = get_at_most(reader, CV_CONTACTS);
    for (int i = 0; i < record->count; i++)
        get_contact(reader, &record->contacts[i]);
}

void cv_plea_send(cv_conn *conn, const cv_plea *ask)
{
    uint8_t payload[CV_GREETING_LIMIT];
    cv_writer writer = cv_writer_of(payload, sizeof payload);
    cv_put_u16(&writer, CV_PROTOCOL);
    cv_put_text(&writer, conn->engine->settings->job);
    cv_put_u8(&writer, (uint8_t)ask->purpose);
    put_contact(&writer, &ask->caller);
    cv_put_u64(&writer, ask->round);
    cv_put_u64(&writer, cv_outside_time(conn->engine));
    cv_put_u64(&writer, ask->abandoned);
    cv_put_u32(&writer, ask->abandoned_size);
    put_record(&writer, &ask->record);
    if (!conn->blocked)
        cv_conn_say(conn, CV_FRAME_ASK, payload, writer.used);
}

covey_status cv_plea_read(const cv_engine *engine, const cv_arrival *arrival, cv_plea *ask,
                          cv_error *why)
{
    char job[CV_JOB_CAPACITY];
    cv_reader reader = cv_arrival_reader(arrival);
    unsigned protocol = cv_get_u16(&reader);
    if (protocol != CV_PROTOCOL) {
        return cv_fail(why, COVEY_ERR_CONFIG,
                       "it runs another version of Covey, with protocol %u and not %u", CV_PROTOCOL,
                       protocol);
    }
    *ask = (cv_plea){0};
    cv_get_text(&reader, job, sizeof job);
    ask->purpose = (cv_purpose)get_at_most(&reader, CV_PURPOSE_CLAIM);
    get_contact(&reader, &ask->caller);
    ask->round = cv_get_u64(&reader);
    ask->stamp = cv_get_u64(&reader);
    ask->abandoned = cv_get_u64(&reader);
    ask->abandoned_size = cv_get_u32(&reader);
    get_record(&reader, &ask->record);
    bool needs_record = ask->purpose == CV_PURPOSE_COMMIT || ask->purpose == CV_PURPOSE_REPORT;
    if (reader.failed || arrival->frame.type != CV_FRAME_ASK ||
        (needs_record && ask->record.count == 0))
        return cv_fail(why, COVEY_ERR_SYSTEM, "a question to it arrived garbled");
    if (strcmp(job, engine->settings->job) != 0) {
        return cv_fail(why, COVEY_ERR_CONFIG,
                       "this process is of job \"%s\", but the seed is of job \"%s\"", job,
                       engine->settings->job);
    }
    return COVEY_OK;
}

void cv_tell_send(cv_conn *conn, const cv_tell *tell)
{
    uint8_t payload[CV_GREETING_LIMIT];
    cv_writer writer = cv_writer_of(payload, sizeof payload);
    cv_put_u8(&writer, (uint8_t)tell->stance);
    cv_put_u64(&writer, tell->nonce);
    cv_put_u8(&writer, tell->stands_alone);
    cv_put_u8(&writer, tell->is_member);
    cv_put_u64(&writer, tell->stamp);
    cv_put_u64(&writer, tell->round);
    cv_put_u32(&writer, tell->seekers);
    put_contact(&writer, &tell->holder);
    put_record(&writer, &tell->record);
    if (!conn->blocked)
        cv_conn_say(conn, CV_FRAME_TELL, payload, writer.used);
}

bool cv_tell_read(const cv_arrival *arrival, cv_tell *tell)
{
    cv_reader reader = cv_arrival_reader(arrival);
    *tell = (cv_tell){0};
    tell->stance = (cv_stance)get_at_most(&reader, CV_STANCE_RUNNING);
    tell->nonce = cv_get_u64(&reader);
    tell->stands_alone = cv_get_u8(&reader) != 0;
    tell->is_member = cv_get_u8(&reader) != 0;
    tell->stamp = cv_get_u64(&reader);
    tell->round = cv_get_u64(&reader);
    tell->seekers = cv_get_u32(&reader);
    get_contact(&reader, &tell->holder);
    get_record(&reader, &tell->record);
    return !reader.failed && arrival->frame.type == CV_FRAME_TELL &&
           (tell->stance >= CV_STANCE_HOLDING) == (tell->record.count > 0);
}
