/* UDP in batches, on Linux. Receiving never returns to Python, so a busy interpreter cannot overflow the socket. */
#define _GNU_SOURCE
#include <errno.h>
#include <linux/sock_diag.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <time.h>

#include "decoder.h"

#define IDLE_WAIT_MS 20
#define DRAIN_S 0.5 /* after a stop, so that a sender who keeps the socket full cannot hold it up */

enum { BATCH = 64 };

typedef struct {
    struct mmsghdr headers[BATCH];
    struct iovec vectors[BATCH];
    _Alignas(struct cmsghdr) char controls[BATCH][CMSG_SPACE(sizeof(uint32_t))];
    uint8_t bytes[BATCH][65536 + 1536]; /* no power of two, or all would share the same cache sets */
} batch;

static double monotonic(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static uint32_t overflows_before(struct msghdr *header)
{
    uint32_t total = 0;
    struct cmsghdr *control = CMSG_FIRSTHDR(header);
    if (control && control->cmsg_type == SO_RXQ_OVFL)
        memcpy(&total, CMSG_DATA(control), sizeof total);
    return total;
}

static uint32_t overflows_so_far(int socket)
{
    uint32_t memory[SK_MEMINFO_VARS] = {0};
    socklen_t size = sizeof memory;
    getsockopt(socket, SOL_SOCKET, SO_MEMINFO, memory, &size);
    return memory[SK_MEMINFO_DROPS];
}

/* Returns the number of datagrams, or -1. */
static int receive_batch(nt_decoder *decoder, int socket, batch *in)
{
    for (int i = 0; i < BATCH; i++) {
        in->vectors[i] = (struct iovec){in->bytes[i], sizeof in->bytes[i]};
        in->headers[i].msg_hdr = (struct msghdr){.msg_iov = &in->vectors[i],
                                                 .msg_iovlen = 1,
                                                 .msg_control = in->controls[i],
                                                 .msg_controllen = sizeof in->controls[i]};
    }
    int count = recvmmsg(socket, in->headers, BATCH, MSG_DONTWAIT, NULL);
    if (count < 0)
        return errno == EAGAIN || errno == EINTR || errno == ENOMEM ? 0 : -1;
    double now = monotonic();
    for (int i = 0; i < count; i++)
        nt_decoder_feed_datagram(decoder, in->bytes[i], in->headers[i].msg_len,
                                 overflows_before(&in->headers[i].msg_hdr), now);
    return count;
}

/* Drops after the last datagram have no later one to report them. They are in their place once the socket is empty. */
static bool wait_for_more(nt_decoder *decoder, int socket, int milliseconds)
{
    uint32_t overflows = overflows_so_far(socket);
    if (poll(&(struct pollfd){socket, POLLIN, 0}, 1, milliseconds))
        return true;
    nt_decoder_feed_datagram(decoder, NULL, 0, overflows, monotonic());
    return false;
}

int nt_decoder_receive(nt_decoder *decoder, int socket, double nap_seconds)
{
    if (setsockopt(socket, SOL_SOCKET, SO_RXQ_OVFL, &(int){1}, sizeof(int)))
        return errno;
    batch *in = malloc(sizeof *in);
    if (!in)
        return ENOMEM;
    int count = 0;
    while (count >= 0 && !atomic_load(&decoder->stopping)) {
        count = receive_batch(decoder, socket, in);
        if (count == 0)
            wait_for_more(decoder, socket, IDLE_WAIT_MS);
        else if (count > 0 && count < BATCH) /* waking for each datagram would cost more than decoding it */
            nanosleep(&(struct timespec){0, (long)(nap_seconds * 1e9)}, NULL);
    }
    for (double end = monotonic() + DRAIN_S; count >= 0 && monotonic() < end && wait_for_more(decoder, socket, 0);)
        count = receive_batch(decoder, socket, in);
    int error = count < 0 ? errno : 0;
    free(in);
    return error;
}

void nt_decoder_stop(nt_decoder *decoder) { atomic_store(&decoder->stopping, true); }

size_t nt_send_datagrams(int socket, const uint8_t *bytes, const int64_t *starts, const int64_t *sizes, size_t count)
{
    struct mmsghdr headers[BATCH];
    struct iovec vectors[BATCH];
    size_t done = 0;
    while (done < count) {
        unsigned size = count - done < BATCH ? (unsigned)(count - done) : BATCH;
        for (unsigned i = 0; i < size; i++) {
            vectors[i] = (struct iovec){(void *)(bytes + starts[done + i]), (size_t)sizes[done + i]};
            headers[i].msg_hdr = (struct msghdr){.msg_iov = &vectors[i], .msg_iovlen = 1};
        }
        int sent = sendmmsg(socket, headers, size, 0);
        if (sent < 0 && errno != ECONNREFUSED) /* which is news of an earlier datagram that found no listener */
            break;
        done += sent < 0 ? 0 : (size_t)sent;
    }
    return done;
}
