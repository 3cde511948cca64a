#include "engine/card.h"

#include <inttypes.h>
#include <stdio.h>

static void put_address(cv_writer *writer, const cv_address *address)
{
    cv_put_u8(writer, address->family);
    cv_put_u16(writer, address->port);
    cv_put_bytes(writer, address->bytes, sizeof address->bytes);
}

static void get_address(cv_reader *reader, cv_address *address)
{
    address->family = cv_get_u8(reader);
    address->port = cv_get_u16(reader);
    cv_get_bytes(reader, address->bytes, sizeof address->bytes);
}

void cv_card_encode(const cv_card *card, uint8_t bytes[CV_CARD_BYTES])
{
    memset(bytes, 0, CV_CARD_BYTES);
    cv_writer writer = cv_writer_of(bytes, CV_CARD_BYTES);
    cv_put_u16(&writer, card->terms.protocol);
    cv_put_u32(&writer, card->terms.size);
    cv_put_u32(&writer, card->terms.segment);
    cv_put_u64(&writer, card->terms.job);
    cv_put_u64(&writer, card->terms.algorithm);
    cv_put_u8(&writer, card->terms.reproducible);
    cv_put_u32(&writer, card->terms.min_size);
    cv_put_u32(&writer, card->terms.max_size);
    cv_put_u8(&writer, card->terms.quorum);
    cv_put_u8(&writer, card->terms.on_loss);
    cv_put_u8(&writer, card->terms.topology.shape);
    cv_put_u8(&writer, card->terms.topology.degree);
    cv_put_u32(&writer, card->member.index);
    cv_put_u32(&writer, card->member.incarnation);
    cv_put_u64(&writer, card->nonce);

    cv_put_text(&writer, card->host.name);
    cv_put_u32(&writer, card->host.pid);
    cv_put_u32(&writer, card->host.user);
    cv_put_u64(&writer, card->host.machine);
    cv_put_u64(&writer, card->host.network);
    for (int i = 0; i < CV_CORE_WORDS; i++)
        cv_put_u64(&writer, card->host.cores[i]);
    cv_put_u32(&writer, card->host.core_quota);

    cv_put_u8(&writer, card->links);
    cv_put_u16(&writer, card->port);
    put_address(&writer, &card->local);
    cv_put_u8(&writer, card->address_count);
    for (int i = 0; i < card->address_count; i++)
        put_address(&writer, &card->addresses[i]);
    cv_put_u8(&writer, card->clear);
    cv_put_u16(&writer, card->booking_bytes);
}

bool cv_card_decode(const uint8_t bytes[CV_CARD_BYTES], cv_card *card)
{
    memset(card, 0, sizeof *card);
    cv_reader reader = cv_reader_of(bytes, CV_CARD_BYTES);
    card->terms.protocol = cv_get_u16(&reader);
    if (card->terms.protocol != CV_PROTOCOL)
        return false;
    card->terms.size = cv_get_u32(&reader);
    card->terms.segment = cv_get_u32(&reader);
    card->terms.job = cv_get_u64(&reader);
    card->terms.algorithm = cv_get_u64(&reader);
    card->terms.reproducible = cv_get_u8(&reader) != 0;
    card->terms.min_size = cv_get_u32(&reader);
    card->terms.max_size = cv_get_u32(&reader);
    card->terms.quorum = cv_get_u8(&reader);
    card->terms.on_loss = cv_get_u8(&reader);
    card->terms.topology.shape = cv_get_u8(&reader);
    card->terms.topology.degree = cv_get_u8(&reader);
    card->member.index = card->leader = card->position = cv_get_u32(&reader);
    card->rank = (int)(card->member.index % CV_MAX_RANKS);
    card->member.incarnation = cv_get_u32(&reader);
    card->nonce = cv_get_u64(&reader);

    cv_get_text(&reader, card->host.name, sizeof card->host.name);
    card->host.pid = cv_get_u32(&reader);
    card->host.user = cv_get_u32(&reader);
    card->host.machine = cv_get_u64(&reader);
    card->host.network = cv_get_u64(&reader);
    for (int i = 0; i < CV_CORE_WORDS; i++)
        card->host.cores[i] = cv_get_u64(&reader);
    card->host.core_quota = cv_get_u32(&reader);

    card->links = cv_get_u8(&reader);
    card->port = cv_get_u16(&reader);
    get_address(&reader, &card->local);
    card->address_count = cv_get_u8(&reader);
    if (card->address_count > CV_CARD_ADDRESSES)
        return false;
    for (int i = 0; i < card->address_count; i++) {
        get_address(&reader, &card->addresses[i]);
        uint8_t family = card->addresses[i].family;
        if (family != CV_FAMILY_IPV4 && family != CV_FAMILY_IPV6)
            return false;
    }
    card->clear = cv_get_u8(&reader) != 0;
    card->booking_bytes = cv_get_u16(&reader);
    return !reader.failed && card->member.index < card->terms.size;
}

void cv_card_offer_first(cv_card *card, const cv_address *address)
{
    int at = 0;
    while (at < card->address_count && !(cv_address_same_host(&card->addresses[at], address) &&
                                         card->addresses[at].port == address->port))
        at++;
    if (at == CV_CARD_ADDRESSES)
        at--;
    else if (at == card->address_count)
        card->address_count++;
    memmove(&card->addresses[1], &card->addresses[0], (size_t)at * sizeof *address);
    card->addresses[0] = *address;
}

cv_rank_name cv_card_name(const cv_card *card)
{
    cv_rank_name name;
    snprintf(name.text, sizeof name.text, "rank %d (%s, pid %" PRIu32 ")", card->rank,
             card->host.name, card->host.pid);
    return name;
}
