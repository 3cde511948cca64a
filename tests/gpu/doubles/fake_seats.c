/* A test double: sends and receives between the fake GPUs of one process. */
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "base/list.h"
#include "gpu/doubles/fake_gpu.h"

#define MOST_MOVES 64

typedef struct table {
    cv_list node;
    uint64_t ticket;
    int seats, arrived, left;
    unsigned gpus; /* a bit for each */
    fake_seat *at[FAKE_GPUS];
} table;

struct fake_seat {
    table *table;
    int seat, gpu;
    fake_stream *stream;
    size_t count;
    covey_move moves[MOST_MOVES]; /* one that is done has no data */
};

static cv_list tables = {&tables, &tables};
static atomic_ulong tickets;

void fake_ticket(void *ticket)
{
    uint64_t number = ++tickets;
    for (size_t at = 0; at < COVEY_TICKET_BYTES; at += sizeof number)
        memcpy((char *)ticket + at, &number, sizeof number);
}

static table *table_for(const void *ticket, int seats)
{
    uint64_t number;
    memcpy(&number, (const char *)ticket + COVEY_TICKET_BYTES - sizeof number, sizeof number);
    if (number == 0 || number > tickets || memcmp(ticket, &number, sizeof number) != 0)
        fake_misuse("a fabric was opened with something that is no ticket");
    CV_LIST_EACH (node, &tables) {
        if (CV_CONTAINER(node, table, node)->ticket == number)
            return CV_CONTAINER(node, table, node);
    }
    table *made = fake_make(sizeof *made);
    *made = (table){.ticket = number, .seats = seats};
    cv_list_append(&tables, &made->node);
    return made;
}

fake_seat *fake_seat_take(const void *ticket, int seats, int seat, int gpu)
{
    fake_seat *taken = fake_make(sizeof *taken);
    fake_lock();
    table *shared = table_for(ticket, seats);
    if (seats != shared->seats || seat >= seats || shared->at[seat] || shared->gpus >> gpu & 1)
        fake_misuse("two seats of a fabric have one number or one GPU, or differ on its size");
    *taken = (fake_seat){.table = shared, .seat = seat, .gpu = gpu};
    shared->at[seat] = taken;
    shared->gpus |= 1U << gpu;
    shared->arrived++;
    fake_unlock();
    fake.fabrics_opened++;
    return taken;
}

bool fake_seats_are_full(fake_seat *seat)
{
    fake_lock();
    bool full = seat->table->arrived == seat->table->seats;
    fake_unlock();
    return full;
}

static covey_move *first_with(fake_seat *own, int seat, bool sends)
{
    for (size_t i = 0; own && i < own->count; i++) {
        if (own->moves[i].data && own->moves[i].seat == seat && !own->moves[i].sends == !sends)
            return &own->moves[i];
    }
    return NULL;
}

static void match(covey_move *send, covey_move *receive)
{
    uint8_t *from = fake_backing(send->data, send->bytes);
    uint8_t *to = fake_backing(receive->data, receive->bytes);
    if (send->bytes != receive->bytes || !from || !to)
        fake_misuse("a send and its receive differ in length, or their memory has gone");
    memcpy(to, from, send->bytes);
    send->data = receive->data = NULL;
}

static bool is_done(void *context)
{
    fake_seat *own = context;
    bool done = true;
    for (covey_move *move = own->moves; move < own->moves + own->count; move++) {
        fake_seat *other = own->table->at[move->seat];
        covey_move *theirs = first_with(other, own->seat, !move->sends);
        if (move->data && theirs && !fake.fabric_stalls) {
            match(move->sends ? move : theirs, move->sends ? theirs : move);
            const fake_seat *from = move->sends ? own : other, *to = move->sends ? other : own;
            fake.heard_from[to->gpu] |= 1U << from->gpu;
        }
        done = done && !move->data;
    }
    return done;
}

void fake_exchange(fake_seat *seat, fake_stream *stream, const covey_move *moves, size_t count)
{
    if (count > MOST_MOVES || !fake_stream_is_idle(stream) || fake_stream_gpu(stream) != seat->gpu)
        fake_misuse("an exchange is too long, or its stream is busy or of another GPU");
    for (size_t i = 0; i < count; i++) {
        if (fake_owner(moves[i].data) != seat->gpu || moves[i].seat == seat->seat ||
            moves[i].seat >= seat->table->seats)
            fake_misuse("a move is not of the seat's own memory, or not with another seat");
    }
    fake_lock();
    memcpy(seat->moves, moves, count * sizeof *moves);
    seat->count = count;
    fake_unlock();
    seat->stream = stream;
    fake.exchanges++;
    fake_await(stream, is_done, seat);
}

void fake_seat_abort(fake_seat *seat)
{
    fake_lock();
    table *shared = seat->table;
    seat->count = 0;
    shared->at[seat->seat] = NULL;
    if (++shared->left == shared->arrived) {
        cv_list_remove(&shared->node);
        free(shared);
    }
    fake_unlock();
    while (seat->stream && !fake_stream_is_idle(seat->stream))
        sched_yield();
    free(seat);
    fake.fabrics_closed++;
}
