/*
 * Two real RDMA links on the fake fabric, with a fake wire for their notes. The input's first byte
 * picks a plan below, and the rest is a meddler's edits to the notes and the packets. After any
 * other first byte, the rest is the setting rdma_devices.
 */
#include "fabric/emulator/fake_fabric.h"
#include "fuzz/fake_wire.h"
#include "fuzz/meddling/dialogue.h"
#include "fuzz/meddling/fake_machine.h"
#include "fuzz/meddling/meddler.h"
#include "link/rdma/state.h"

#define CABLES 2
#define NOTE_HEADER 3

typedef struct plan {
    fake_kind fabric;
    cv_lane lane;
    size_t bytes;
    unsigned drop_one_in;
    bool booked;
} plan;

/* Two lose packets, so that there are queries and reports to edit. */
static const plan plans[] = {{FAKE_ROCE, CV_LANE_URGENT, 20 * CV_KIB, 0, false},
                             {FAKE_INFINIBAND, CV_LANE_BULK, 20 * CV_KIB, 0, false},
                             {FAKE_THUNDERBOLT, CV_LANE_URGENT, 20 * CV_KIB, 8, false},
                             {FAKE_THUNDERBOLT, CV_LANE_BULK, 140 * CV_KIB, 8, false},
                             {FAKE_THUNDERBOLT, CV_LANE_BULK, 20 * CV_KIB, 0, true}};

/* Covey knows a Thunderbolt device by its name. */
static const char *const adapters[SPEAKERS][CABLES] = {{"a0", "a1"}, {"b0", "b1"}};
static const char *const sockets[SPEAKERS][CABLES] = {{"rdma_en0", "rdma_en1"},
                                                      {"rdma_en2", "rdma_en3"}};

static void build_fabric(const plan *how)
{
    const char *const(*devices)[CABLES] = how->fabric == FAKE_THUNDERBOLT ? sockets : adapters;
    fake_fabric_reset();
    for (int cable = 0; cable < CABLES; cable++) {
        fake_fabric_add(devices[DIALLER][cable], how->fabric);
        fake_fabric_add(devices[ACCEPTOR][cable], how->fabric);
        if (how->fabric == FAKE_THUNDERBOLT)
            fake_fabric_cable(devices[DIALLER][cable], devices[ACCEPTOR][cable]);
    }
    fake_fabric_set(NULL, (fake_traits){.drop_one_in = how->drop_one_in});
}

/* ---- Meddling -------------------------------------------------------------------------------- */

/* A note that is resized has its length mended. The mischief is to split it. */
static void pass_notes(void *context, wire_end *to, uint8_t *bytes, size_t length)
{
    (void)context;
    for (size_t at = 0, whole; at < length; at += whole) {
        uint16_t body;
        memcpy(&body, bytes + at + 1, sizeof body);
        parcel note = meddle(SET_UP, bytes + at, whole = NOTE_HEADER + (size_t)body);
        if (note.length != whole && note.length >= NOTE_HEADER) {
            body = (uint16_t)(note.length - NOTE_HEADER);
            memcpy(note.bytes + 1, &body, sizeof body);
        }
        for (unsigned i = 0; i < note.copies; i++)
            wire_deliver(to, note.bytes, note.length, note.mischief);
        free(note.bytes);
    }
}

/* Its check is made to fit the edited header. The mischief is to report another length. */
static void meddle_with_packet(cv_slot *slot, struct ibv_wc *done)
{
    cv_packet *packet = slot->packet;
    parcel header = meddle(TRAFFIC, &packet->length, sizeof *packet - sizeof packet->check);
    memcpy(&packet->length, header.bytes,
           cv_min(header.length, sizeof *packet - sizeof packet->check));
    free(header.bytes);
    if (header.mischief)
        done->byte_len = (uint32_t)cv_min(header.mischief - 1, slot->queue->size);
    if (slot->queue->rail->pipe->link->thunderbolt &&
        sizeof *packet + packet->length <= slot->queue->size)
        packet->check = cv_packet_check(slot);
    if (header.copies == 0) {
        packet->check++;
        done->byte_len = 0;
    }
}

static int (*poll_fabric)(struct ibv_cq *completions, int most, struct ibv_wc *done);

static int poll_and_meddle(struct ibv_cq *completions, int most, struct ibv_wc *done)
{
    int count = poll_fabric(completions, most, done);
    for (int i = 0; i < count; i++) {
        cv_slot *slot = (cv_slot *)(uintptr_t)done[i].wr_id;
        if (done[i].status == IBV_WC_SUCCESS && slot->inbound)
            meddle_with_packet(slot, &done[i]);
    }
    return count;
}

static void intercept_packets(cv_link *base)
{
    cv_rdma_link *link = CV_CONTAINER(base, cv_rdma_link, base);
    for (cv_port *port = link->ports; port < link->ports + link->port_count; port++) {
        poll_fabric = port->context->ops.poll_cq;
        port->context->ops.poll_cq = poll_and_meddle;
    }
}

/* A rail's slots share one block, so the sanitizer cannot see a read from one into the next. */
static void check_within_slot(cv_pipe *base, const void *bytes, size_t length)
{
    bool within = false;
    CV_EACH_RAIL (rail, CV_CONTAINER(base, cv_rdma_pipe, base)) {
        for (const cv_queue *queue = rail->queues; queue < rail->queues + CV_QUEUES; queue++) {
            for (unsigned i = 0; i < queue->window + queue->spares; i++)
                within |= (const cv_packet *)bytes - 1 == queue->in[i].packet &&
                          sizeof(cv_packet) + length <= queue->size;
        }
    }
    REQUIRE(within);
}

/* ---- Runs ------------------------------------------------------------------------------------ */

/* The dialler has the later row, so that it may claim a booking. */
static int row_of(int who)
{
    return who == DIALLER;
}

static void book(dialogue *talk)
{
    parcel told[SPEAKERS];
    for (int who = 0; who < SPEAKERS; who++) {
        cv_link *link = talk->speakers[who].link;
        uint8_t details[CV_NOTE_BYTES];
        cv_writer writer = cv_writer_of(details, link->ops->booking->bytes(link, !row_of(who)));
        link->ops->booking->book(link, !row_of(who), &writer);
        REQUIRE(!writer.failed && writer.used == writer.capacity);
        told[SPEAKERS - 1 - who] = meddle(SET_UP, details, writer.used);
    }
    for (int who = 0; who < SPEAKERS; who++) {
        cv_link *link = talk->speakers[who].link;
        cv_reader details = cv_reader_of(told[who].bytes, told[who].length);
        REQUIRE(link->ops->booking->confirm(link, !row_of(who), &details) || has_meddled());
        free(told[who].bytes);
    }
}

static bool create(dialogue *talk, fake_wire *wire, int who, const char *name, const char *value)
{
    speaker *one = &talk->speakers[who];
    cv_link *carriers[CV_CARRIERS] = {one->carrier = wire_listen(wire, who)};
    cv_settings settings;
    cv_error error;
    cv_settings_init(&settings);
    REQUIRE(cv_settings_set(&settings, "rank", row_of(who) ? "1" : "0", &error) == COVEY_OK);
    settings.size = SPEAKERS;
    return fuzz_succeeded(cv_settings_set(&settings, name, value, &error), &error) &&
           fuzz_succeeded(cv_rdma_create(&talk->config, &settings, carriers, &one->link, &error),
                          &error);
}

static void converse(dialogue *talk, fake_wire *wire, const plan *how)
{
    static const char cabling[] =
        "[[null, [\"rdma_en2\", \"rdma_en3\"]], [[\"rdma_en0\", \"rdma_en1\"], null]]";
    for (int who = 0; who < SPEAKERS; who++) {
        if (how->fabric == FAKE_THUNDERBOLT)
            REQUIRE(create(talk, wire, who, "rdma_file",
                           fuzz_file((const uint8_t *)cabling, strlen(cabling))));
        else
            REQUIRE(create(talk, wire, who, "rdma_devices", who == DIALLER ? "a0,a1" : "b0,b1"));
        intercept_packets(talk->speakers[who].link);
    }
    if (how->booked)
        book(talk);
    talk->check_delivery = check_within_slot;
    cv_address acceptor = cv_address_loopback(CV_FAMILY_IPV4, WIRE_PORT + ACCEPTOR);
    bool went_well = dialogue_hold(talk, &acceptor, how->lane, how->bytes);
    REQUIRE(went_well || has_meddled());
    dialogue_end(talk);

    /* Ends that were told different things may differ. No other rule of the fabric may break. */
    const char *breach = fake_fabric_breach();
    if (breach)
        cv_debug(&talk->log, "%s", breach);
    REQUIRE(!breach || (has_meddled() && (strstr(breach, "the two ends differ") ||
                                          strstr(breach, "did not match its receive"))));
}

static void choose_devices(dialogue *talk, fake_wire *wire, const uint8_t *data, size_t size)
{
    char *value = fuzz_text(data, size);
    if (create(talk, wire, DIALLER, "rdma_devices", value)) {
        cv_rdma_link *link = CV_CONTAINER(talk->speakers[DIALLER].link, cv_rdma_link, base);
        REQUIRE(link->port_count >= 1 && link->port_count <= CV_MAX_CABLES);
        link->base.ops->destroy(&link->base);
    }
    free(value);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    size_t kind = meddler_start(data, size);
    fake_wire wire;
    dialogue talk;
    fake_machine_reset(0);
    wire_init(&wire, pass_notes, NULL);
    wire.is_unframed = true;
    dialogue_init(&talk);
    build_fabric(&plans[kind % CV_COUNT_OF(plans)]);
    if (kind < CV_COUNT_OF(plans))
        converse(&talk, &wire, &plans[kind]);
    else
        choose_devices(&talk, &wire, data + 1, size - 1);
    REQUIRE(fake_fabric_counts(NULL).objects == 0);
    wire_free(&wire);
    return 0;
}
