/*
 * Stateless resets (RFC 9000, 10.3). A dialler is given a token for the acceptor's connection id.
 * A process that takes over the port can work that token out again, and sends it back in answer to
 * the dialler's next packet. QUIC gives the dialler's own id no token, so this works one way only.
 * Calls need the job's lock.
 */
#include "link/quic/state.h"

#include <stdio.h>
#include <unistd.h>

#include "base/cursor.h"
#include "link/tls/key_text.h"

/* Connections do not migrate, so they keep their first id. Noise seldom has its serial number, and
 * so gets no answer. */
#define FIRST_SERIAL 1

/* A first byte, a connection id and the token. Shorter than its cause, so it amplifies nothing. */
#define PREFIX_BYTES (1 + CV_QUIC_CID_BYTES)
#define RESET_BYTES (PREFIX_BYTES + NGTCP2_STATELESS_RESET_TOKENLEN)

/* Members share the key. If they shared this secret too, a stranger could have one of them work out
 * the token for another's connection. */
covey_status cv_quic_reset_init(cv_quic_link *link, cv_error *error)
{
    char host[CV_HOST_CAPACITY] = "", label[CV_HOST_CAPACITY + 32];
    gethostname(host, sizeof host - 1);
    snprintf(label, sizeof label, "reset %s:%u", host, link->udp.port);
    return cv_key_derive(link->config.key->secret, CV_KEY_BYTES, label, link->reset_secret, error);
}

bool cv_quic_reset_token(const cv_quic_link *link, const ngtcp2_cid *cid, uint8_t *token)
{
    return ngtcp2_crypto_generate_stateless_reset_token(token, link->reset_secret,
                                                        sizeof link->reset_secret, cid) == 0;
}

void cv_quic_reset_answer(cv_quic_link *link, const cv_udp_path *path, const uint8_t *packet,
                          size_t length)
{
    cv_reader reader = cv_reader_of(packet, length);
    bool long_header = cv_get_u8(&reader) & 0x80;
    uint64_t name = cv_get_u64(&reader);
    if (long_header || length <= RESET_BYTES || !(name & CV_QUIC_ACCEPTOR_BIT) ||
        cv_get_u16(&reader) != FIRST_SERIAL)
        return;

    /* The dialler's name leads the answer to its connection. No reset answers such a name, so two
     * links cannot keep each other busy. */
    uint8_t reset[RESET_BYTES];
    cv_writer writer = cv_writer_of(reset, PREFIX_BYTES);
    cv_put_u8(&writer, 0x40);
    cv_put_u64(&writer, name ^ CV_QUIC_ACCEPTOR_BIT);
    cv_put_u16(&writer, FIRST_SERIAL);

    ngtcp2_cid cid;
    ngtcp2_cid_init(&cid, packet + 1, CV_QUIC_CID_BYTES);
    if (cv_quic_reset_token(link, &cid, reset + PREFIX_BYTES))
        cv_quic_send_alone(link, path, reset, sizeof reset);
}
