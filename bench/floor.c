/*
 * What the machine itself needs for BYTES, on every rank at once: `SECONDS BYTES...`.
 * Single-threaded.
 *
 *   memcpy  from one buffer to another
 *   cipher  GnuTLS's AES-128-GCM seals and opens them, in TLS's largest records, inside the cache
 *
 * Rank 0 prints the slowest rank's seconds as "result NAME:BYTES VALUE". A wrong result is a
 * failure.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include <gnutls/crypto.h>

#include "adapter.h"

enum {
    RECORD_BYTES = 16 << 10,
    KEY_BYTES = 16,
    NONCE_BYTES = 12,
    HEADER_BYTES = 5,
    TAG_BYTES = 16
};

typedef struct work {
    char *from, *to;
    size_t bytes;
    gnutls_aead_cipher_hd_t cipher;
} work;

/* Returns how many bytes of `to` it has written. */
typedef size_t work_fn(const work *w);

static _Noreturn void fail(const char *message)
{
    fprintf(stderr, "%s\n", message);
    exit(EXIT_FAILURE);
}

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static size_t copy(const work *w)
{
    memcpy(w->to, w->from, w->bytes);
    __asm__ volatile("" : : : "memory"); /* or all but the last copy could be dropped */
    return w->bytes;
}

static size_t seal_and_open(const work *w)
{
    static const char nonce[NONCE_BYTES], header[HEADER_BYTES];
    char record[RECORD_BYTES + TAG_BYTES];
    size_t opened = 0;
    for (size_t left = w->bytes; left > 0; left -= opened) {
        size_t sealed = sizeof record;
        opened = left < RECORD_BYTES ? left : RECORD_BYTES;
        if (gnutls_aead_cipher_encrypt(w->cipher, nonce, sizeof nonce, header, sizeof header,
                                       TAG_BYTES, w->from, opened, record, &sealed) != 0 ||
            gnutls_aead_cipher_decrypt(w->cipher, nonce, sizeof nonce, header, sizeof header,
                                       TAG_BYTES, record, sealed, w->to, &opened) != 0)
            fail("the cipher failed");
    }
    return opened;
}

/* Doubles the batch until it lasts `seconds`. */
static double seconds_per_call(work_fn *call, const work *w, double seconds)
{
    memset(w->to, 0, w->bytes);
    if (memcmp(w->from, w->to, call(w)) != 0)
        fail("wrong result: the bytes differ");
    for (size_t calls = 1;; calls *= 2) {
        adapter_barrier();
        double began = now();
        for (size_t i = 0; i < calls; i++)
            call(w);
        double took = adapter_max(now() - began);
        if (took >= seconds)
            return took / (double)calls;
    }
}

static void measure(int rank, work *w, const char *size, double seconds)
{
    char *end;
    w->bytes = strtoull(size, &end, 10);
    if (*end || w->bytes == 0)
        fail("BYTES must be a positive number");
    w->from = malloc(w->bytes);
    w->to = malloc(w->bytes);
    if (!w->from || !w->to)
        fail("out of memory for the buffers");
    for (size_t i = 0; i < w->bytes; i++)
        w->from[i] = (char)(i | 1);

    double copying = seconds_per_call(copy, w, seconds);
    double ciphering = seconds_per_call(seal_and_open, w, seconds);
    if (rank == 0)
        printf("result memcpy:%s %.9g\nresult cipher:%s %.9g\n", size, copying, size, ciphering);
    free(w->from);
    free(w->to);
}

int main(int argc, char **argv)
{
    double seconds = argc > 2 ? strtod(argv[1], NULL) : 0;
    if (!(seconds > 0 && seconds <= 3600))
        fail("usage: SECONDS BYTES...");
    work w = {0};
    unsigned char key[KEY_BYTES] = {0};
    if (gnutls_aead_cipher_init(&w.cipher, GNUTLS_CIPHER_AES_128_GCM,
                                &(gnutls_datum_t){key, sizeof key}) != 0)
        fail("GnuTLS has no AES-128-GCM");

    int rank, ranks;
    adapter_start(&rank, &ranks);
    for (int i = 2; i < argc; i++)
        measure(rank, &w, argv[i], seconds);
    if (rank == 0)
        printf("link %s\n", adapter_link());
    adapter_finish();
    gnutls_aead_cipher_deinit(w.cipher);
    return fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
