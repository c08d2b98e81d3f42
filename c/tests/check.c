/* Every call of the C interface, with good and bad arguments, on each transport. The ranks are
 * threads. Its argument is a free address on the loopback interface. With a second one it also
 * runs the conformance check, which is too slow under valgrind. */

#define _GNU_SOURCE
#include <errno.h>
#include <gatherkit.h>
#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum { RANKS = 3, LARGE = 300000 };

static atomic_int passed;

#define REQUIRE(condition) require(condition, #condition, __LINE__)
#define OK(call) REQUIRE((call) == GATHERKIT_OK)
#define FAILS(call, code, words) \
    REQUIRE((call) == GATHERKIT_ERROR_##code && strstr(gatherkit_last_error(), words))
/* Rank 1 has a bad argument, and the others hear why. */
#define ONE_IS_BAD(call, words) \
    REQUIRE((call) == (me == 1 ? GATHERKIT_ERROR_ARGUMENT : GATHERKIT_ERROR_REFUSED) && \
            strstr(gatherkit_last_error(), words))

static void require(bool holds, const char *text, int line) {
    if (!holds) {
        fprintf(stderr, "line %d: %s\nthe last error: %s\n", line, text, gatherkit_last_error());
        _exit(1);
    }
    passed++;
}

static const char *const WORDS[RANKS] = {"ab", "", "cde"};
static const size_t COUNTS[RANKS] = {2, 0, 3};

static bool has_word(const gatherkit_blocks *blocks, uint32_t rank) {
    const void *bytes;
    size_t len;
    return gatherkit_blocks_get(blocks, rank, &bytes, &len) == GATHERKIT_OK && len == COUNTS[rank] &&
           !memcmp(bytes, WORDS[rank], len);
}

static void collectives(gatherkit_comm *comm, uint32_t me) {
    char letter = (char)('a' + me), all[8];
#define GIVES(call, text) (strcpy(all, "......."), OK(call), REQUIRE(!strcmp(all, text)))
    GIVES(gatherkit_allgather(comm, &letter, 1, all, 7), "abc....");
    GIVES(gatherkit_allgather(comm, NULL, 0, NULL, 0), ".......");
    GIVES(gatherkit_allgatherv(comm, WORDS[me], COUNTS[me], all, 7, COUNTS), "abcde..");
    GIVES(gatherkit_gather(comm, &letter, 1, me == 2 ? all : NULL, 7, 2), me == 2 ? "abc...." : ".......");
    GIVES(gatherkit_gatherv(comm, WORDS[me], COUNTS[me], all, 7, COUNTS, 1), me == 1 ? "abcde.." : ".......");
    gatherkit_call call = {.counts = COUNTS, .displacements = (size_t[]){5, 0, 1}, .algorithm = "bruck"};
    GIVES(gatherkit_run(comm, &call, WORDS[me], COUNTS[me], all, 7), ".cde.ab");
    call = (gatherkit_call){.bytes = 1, .in_place = true};
    GIVES((all[me] = letter, gatherkit_run(comm, &call, all + me, 1, all, 7)), "abc....");
    GIVES((all[1] = letter, gatherkit_broadcast(comm, all, 2, 2)), ".c.....");
    OK(gatherkit_barrier(comm));

    gatherkit_blocks *blocks;
    OK(gatherkit_allgather_any(comm, WORDS[me], COUNTS[me], &blocks));
    REQUIRE(has_word(blocks, 0) && has_word(blocks, 1) && has_word(blocks, 2) && !has_word(blocks, 3));
    FAILS(gatherkit_blocks_get(blocks, 0, NULL, NULL), ARGUMENT, "`bytes` is NULL");
    gatherkit_blocks_free(blocks);
    OK(gatherkit_gather_any(comm, WORDS[me], COUNTS[me], 1, &blocks));
    REQUIRE(has_word(blocks, 2) == (me == 1));
    gatherkit_blocks_free(blocks);

    gatherkit_comm *part;
    OK(gatherkit_comm_split(comm, me % 2, RANKS - me, &part));
    REQUIRE(gatherkit_comm_rank(part) == (me == 0) && gatherkit_comm_ranks(part) == 2 - me % 2);
    OK(gatherkit_comm_set_checks(part, false));
    GIVES(gatherkit_allgather(part, &letter, 1, all, 7), me == 1 ? "b......" : "ca.....");
    FAILS(gatherkit_allgather(part, NULL, 1, all, 7), ARGUMENT, "`input` is NULL");
    gatherkit_comm_free(part);
}

static void bad_arguments(gatherkit_comm *comm, uint32_t me) {
    char in[2] = "", out[8];
    gatherkit_call call = {.bytes = 1};
    gatherkit_blocks *blocks;
    gatherkit_comm *part;
    gatherkit_plan *plan;
#define BAD(bad, good) (me == 1 ? (bad) : (good))
    ONE_IS_BAD(gatherkit_allgather(comm, BAD(NULL, in), 1, out, 8), "`input` is NULL");
    ONE_IS_BAD(gatherkit_allgather(comm, in, 1, BAD(NULL, out), 8), "`output` is NULL");
    ONE_IS_BAD(gatherkit_allgather(comm, in, 1, out, BAD(2, 8)), "needs 3");
    ONE_IS_BAD(gatherkit_allgather(comm, in, BAD(SIZE_MAX, 1), out, 8), "cannot have a length");
    ONE_IS_BAD(gatherkit_allgather(comm, BAD(out + 7, in), 1, out, 8), "overlaps");
    ONE_IS_BAD(gatherkit_allgatherv(comm, WORDS[me], COUNTS[me], out, 8, BAD(NULL, COUNTS)), "`counts`");
    ONE_IS_BAD(gatherkit_run(comm, BAD(NULL, &call), in, 1, out, 8), "`call` is NULL");
    ONE_IS_BAD(gatherkit_broadcast(comm, BAD(NULL, out), 8, 0), "`buffer` is NULL");
    ONE_IS_BAD(gatherkit_allgather_any(comm, in, 1, BAD(NULL, &blocks)), "`blocks` is NULL");
    ONE_IS_BAD(gatherkit_comm_split(comm, 0, 0, BAD(NULL, &part)), "`part` is NULL");
    ONE_IS_BAD(gatherkit_plan_new(comm, &call, BAD(NULL, &plan)), "`plan` is NULL");
    REQUIRE(me == 1 || (!blocks && !part && !plan));
    call.algorithm = BAD("\xff", NULL);
    ONE_IS_BAD(gatherkit_plan_new(comm, &call, &plan), "not UTF-8");

    call.algorithm = "rong";
    FAILS(gatherkit_plan_new(comm, &call, &plan), ALGORITHM, "ring");
    call = (gatherkit_call){.bytes = SIZE_MAX};
    FAILS(gatherkit_plan_new(comm, &call, &plan), ARGUMENT, "");
    call = (gatherkit_call){.bytes = 2, .displacements = (size_t[]){0, 1, 4}};
    FAILS(gatherkit_run(comm, &call, in, 2, out, 8), ARGUMENT, "overlap");
    FAILS(gatherkit_gather(comm, in, 1, out, 8, UINT32_MAX), ARGUMENT, "root");
    FAILS(gatherkit_broadcast(comm, out, 8, RANKS), ARGUMENT, "root");
    FAILS(gatherkit_allgather(comm, in, BAD(2, 1), out, 8), DISAGREEMENT, "disagree");
    for (size_t index = 0; index < 4; index++) {
        FAILS(gatherkit_comm_set_timeout(comm, ((double[]){0, -1, NAN, INFINITY})[index]), ARGUMENT, "timeout");
    }
}

static void plans(gatherkit_comm *comm, uint32_t me) {
    char *in = memset(malloc(LARGE), 'a' + (int)me, LARGE), *out = calloc(RANKS, LARGE), few[4] = "...";
    gatherkit_plan *large, *small;
    gatherkit_request *first, *second;
    OK(gatherkit_plan_new(comm, &(gatherkit_call){.bytes = LARGE, .algorithm = "ring"}, &large));
    OK(gatherkit_plan_new(comm, &(gatherkit_call){.gather = true, .root = 1, .bytes = 1}, &small));
    REQUIRE(!strcmp(gatherkit_plan_algorithm(large), "ring"));
    FAILS(gatherkit_plan_run(large, in, LARGE, out, LARGE), ARGUMENT, "output");
    FAILS(gatherkit_plan_start(large, in, LARGE, out, RANKS * LARGE, NULL), ARGUMENT, "`request`");
    OK(gatherkit_plan_run(small, "x", 1, me == 1 ? few : NULL, 3));
    REQUIRE(!strcmp(few, me == 1 ? "xxx" : "..."));

    if (me == 0) OK(gatherkit_plan_start(small, in, 1, few, 3, &second));
    OK(gatherkit_plan_start(large, in, LARGE, out, RANKS * LARGE, &first));
    if (me != 0) OK(gatherkit_plan_start(small, in, 1, few, 3, &second));
    FAILS(gatherkit_plan_run(large, in, LARGE, out, RANKS * LARGE), BUSY, "in flight");
    FAILS(gatherkit_request_test(first, NULL), ARGUMENT, "`done`");
    gatherkit_plan_free(large);
    for (bool done = false; !done; usleep(100)) {
        if (gatherkit_request_test(first, &done) != GATHERKIT_OK) REQUIRE(false);
    }
    OK(gatherkit_request_wait(first));
    OK(gatherkit_request_wait(second));
    size_t right = 0;
    while (right < RANKS * LARGE && out[right] == (char)('a' + right / LARGE)) right++;
    REQUIRE(right == RANKS * LARGE && !strcmp(few, me == 1 ? "abc" : "..."));
    gatherkit_plan_free(small);
    free(in);
    free(out);
}

static pthread_barrier_t together;

/* Rank 0 times out in a request, and the others find it gone. */
static void failure(gatherkit_comm *comm, uint32_t me) {
    char all[RANKS];
    gatherkit_plan *plan;
    gatherkit_request *request;
    OK(gatherkit_plan_new(comm, &(gatherkit_call){.bytes = 1}, &plan));
    pthread_barrier_wait(&together);
    if (me == 0) {
        OK(gatherkit_comm_set_timeout(comm, 0.02));
        OK(gatherkit_plan_start(plan, "x", 1, all, RANKS, &request));
        FAILS(gatherkit_request_wait(request), TIMEOUT, "timed out");
    }
    pthread_barrier_wait(&together);
    if (me != 0) FAILS(gatherkit_barrier(comm), TRANSPORT, "failed in round");
    FAILS(gatherkit_barrier(comm), BROKEN, "earlier failure");
    FAILS(gatherkit_allgather(comm, NULL, 1, all, RANKS), BROKEN, "earlier failure");
    gatherkit_plan_free(plan);
}

static void everything(gatherkit_comm *comm, uint32_t me) {
    REQUIRE(gatherkit_comm_rank(comm) == me && gatherkit_comm_ranks(comm) == RANKS);
    REQUIRE(gatherkit_comm_node(comm, RANKS) == UINT32_MAX);
    OK(gatherkit_comm_set_timeout(comm, 120));
    bad_arguments(comm, me);
    collectives(comm, me);
    plans(comm, me);
    if (me == 2) OK(gatherkit_comm_start_progress(comm));
    plans(comm, me);
    failure(comm, me);
    gatherkit_comm_free(comm);
}

/* A transport of the caller's: a pair of local sockets between any two ranks. */
static int sockets[RANKS][RANKS];
static atomic_int closed;

static void wire_up(void) {
    for (int a = 0; a < RANKS; a++) {
        sockets[a][a] = -1;
        for (int b = 0, pair[2]; b < a; b++) {
            REQUIRE(!socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair));
            sockets[a][b] = pair[0], sockets[b][a] = pair[1];
        }
    }
}

static ptrdiff_t write_to(void *own, uint32_t to, const void *bytes, size_t len) {
    ptrdiff_t count = send(((int *)own)[to], bytes, len, MSG_NOSIGNAL);
    return count < 0 ? -errno : count;
}

static ptrdiff_t read_from(void *own, uint32_t from, void *buffer, size_t len) {
    ptrdiff_t count = recv(((int *)own)[from], buffer, len, 0);
    return count < 0 ? -errno : count;
}

static int descriptor(void *own, uint32_t peer, bool for_writing) {
    (void)for_writing;
    return ((int *)own)[peer];
}

static void hang_up(void *own) {
    for (int *socket = own, peer = 0; own && peer < RANKS; peer++) {
        if (socket[peer] >= 0) close(socket[peer]);
    }
    closed++;
}

static gatherkit_transport own_transport(uint32_t me) {
    static const uint32_t nodes[RANKS] = {7, 4, 7};
    return (gatherkit_transport){sockets[me], me, RANKS, nodes, write_to, read_from, descriptor, hang_up};
}

static ptrdiff_t boast(void *own, uint32_t to, const void *bytes, size_t len) {
    (void)own, (void)to, (void)bytes;
    return (ptrdiff_t)len + 1;
}

static gatherkit_comm *of_threads[RANKS];
static const char *address;
static bool is_thorough;

static void *rank(void *number) {
    const uint32_t me = (uint32_t)(uintptr_t)number;
    gatherkit_comm *comm;
    everything(of_threads[me], me);

    for (int plain = 0; plain < 2; plain++) {
        gatherkit_meeting meeting = {address, me, RANKS, "secret", 120, me / 2, plain};
        OK(gatherkit_comm_over_tcp(&meeting, &comm));
        REQUIRE(gatherkit_comm_node(comm, 1) == 0 && gatherkit_comm_node(comm, 2) == 1);
        everything(comm, me);
    }

    gatherkit_transport transport = own_transport(me);
    OK(gatherkit_comm_over_transport(&transport, &comm));
    REQUIRE(gatherkit_comm_node(comm, 1) == 4);
    everything(comm, me);
    if (!is_thorough) return NULL;
    if (pthread_barrier_wait(&together)) wire_up();
    pthread_barrier_wait(&together);
    OK(gatherkit_transport_check(&transport));
    return NULL;
}

static void without_a_communicator(void) {
    gatherkit_comm *comm;
    gatherkit_request *request;
    bool done;
    REQUIRE(!*gatherkit_last_error() && strchr(gatherkit_version(), '.'));
    REQUIRE(!strcmp(gatherkit_status_text(GATHERKIT_ERROR_TIMEOUT), "timed out"));
    REQUIRE(!strcmp(gatherkit_status_text(-1), "unknown status"));
    REQUIRE(gatherkit_comm_rank(NULL) == UINT32_MAX && !gatherkit_comm_ranks(NULL));
    REQUIRE(!gatherkit_plan_algorithm(NULL));
    FAILS(gatherkit_barrier(NULL), ARGUMENT, "`comm` is NULL");
    FAILS(gatherkit_allgather(NULL, NULL, 0, NULL, 0), ARGUMENT, "`comm` is NULL");
    FAILS(gatherkit_comm_start_progress(NULL), ARGUMENT, "`comm` is NULL");
    FAILS(gatherkit_plan_start(NULL, NULL, 0, NULL, 0, &request), ARGUMENT, "`plan` is NULL");
    FAILS(gatherkit_request_test(request, &done), ARGUMENT, "`request` is NULL");
    FAILS(gatherkit_request_wait(request), ARGUMENT, "`request` is NULL");
    gatherkit_comm_free(NULL), gatherkit_plan_free(NULL), gatherkit_blocks_free(NULL);

    FAILS(gatherkit_comm_for_threads(0, &comm), ARGUMENT, "rank");
    FAILS(gatherkit_comm_for_threads(UINT32_MAX, &comm), ARGUMENT, "limit");
    FAILS(gatherkit_comm_for_threads(1, NULL), ARGUMENT, "`comms` is NULL");

    gatherkit_meeting meeting = {.address = address, .rank = 2, .ranks = 2, .timeout = 0.02};
    FAILS(gatherkit_comm_over_tcp(&meeting, &comm), ARGUMENT, "rank 2 of 2");
    meeting.rank = 0;
    FAILS(gatherkit_comm_over_tcp(&meeting, NULL), ARGUMENT, "`comm` is NULL");
    FAILS(gatherkit_comm_over_tcp(&meeting, &comm), MEETING, "rank 1 did not come");
    REQUIRE(!comm);

    FAILS(gatherkit_comm_over_transport(NULL, &comm), ARGUMENT, "`transport` is NULL");
    gatherkit_transport transport = {.ranks = 2, .write = boast, .close = hang_up};
    FAILS(gatherkit_comm_over_transport(&transport, &comm), ARGUMENT, "`read` is NULL");
    transport.read = read_from;
    FAILS(gatherkit_comm_over_transport(&transport, NULL), ARGUMENT, "`comm` is NULL");
    OK(gatherkit_comm_over_transport(&transport, &comm));
    FAILS(gatherkit_barrier(comm), TRANSPORT, "claims to have moved");
    gatherkit_comm_free(comm);
    transport.rank = 2;
    FAILS(gatherkit_transport_check(&transport), ARGUMENT, "rank 2 of 2");
    transport.ranks = UINT32_MAX;
    FAILS(gatherkit_comm_over_transport(&transport, &comm), ARGUMENT, "ranks");
    REQUIRE(atomic_exchange(&closed, 0) == 5);
}

int main(int count, char **words) {
    REQUIRE(count >= 2);
    is_thorough = count > 2;
    address = words[1];
    without_a_communicator();

    pthread_t threads[RANKS];
    OK(gatherkit_comm_for_threads(RANKS, of_threads));
    wire_up();
    pthread_barrier_init(&together, NULL, RANKS);
    for (uintptr_t me = 0; me < RANKS; me++) REQUIRE(!pthread_create(&threads[me], NULL, rank, (void *)me));
    for (int me = 0; me < RANKS; me++) pthread_join(threads[me], NULL);
    REQUIRE(closed == (is_thorough ? 2 : 1) * RANKS);
    printf("%d passed, 0 failed\n", passed);
}
