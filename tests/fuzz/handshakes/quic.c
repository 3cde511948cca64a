/* Two real links shake hands and talk. Then a successor takes the acceptor's port, and resets. */
#include "fuzz/handshakes/fake_udp.h"
#include "fuzz/handshakes/handshakes.h"
#include "fuzz/meddling/dialogue.h"

static void listen_as(dialogue *talk, int who)
{
    cv_error error;
    talk->config.port = (uint16_t)(FAKE_UDP_PORT + who);
    REQUIRE(cv_quic_create(&talk->config, &talk->speakers[who].link, &error) == COVEY_OK);
}

static bool is_disowned(dialogue *talk)
{
    speaker *dialler = &talk->speakers[DIALLER], *acceptor = &talk->speakers[ACCEPTOR];
    fake_udp_mute(FAKE_UDP_PORT + ACCEPTOR);
    acceptor->link->ops->destroy(acceptor->link);
    *acceptor = (speaker){.dialogue = talk};
    listen_as(talk, ACCEPTOR);
    dialogue_seat(talk, ACCEPTOR);
    dialler->link->ops->write(dialler->pipe, &(struct iovec){"?", 1}, 1);
    dialogue_settle(talk);
    return dialler->closed && strstr(dialler->detail, "no longer knows");
}

bool talk_over_quic(void)
{
    if (!CV_HAVE_QUIC)
        return true;
    dialogue talk;
    dialogue_init(&talk);
    listen_as(&talk, DIALLER);
    listen_as(&talk, ACCEPTOR);
    cv_address acceptor = cv_address_loopback(CV_FAMILY_IPV4, FAKE_UDP_PORT + ACCEPTOR);
    bool went_well = dialogue_hold(&talk, &acceptor, CV_LANE_CONTROL, 100);
    REQUIRE(!talk.speakers[DIALLER].garbled && !talk.speakers[ACCEPTOR].garbled);
    went_well = went_well && is_disowned(&talk);
    dialogue_end(&talk);
    return went_well;
}
