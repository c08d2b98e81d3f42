/* Communicators that come and go, threads, and living beside the program's own messages. */
#include "check.h"

#include <pthread.h>

static void all_kinds(const char *name, MPI_Comm comm, int count)
{
    /* An allgather comes first, since a gather opens no communicator. */
    for (int i = 0; i < KINDS; i++) {
        struct call call = uniform(name, (i + ALLGATHER) % KINDS, comm, count, MPI_INT);
        call.root = count % size_of(comm);
        check(&call);
    }
}

/* A freed communicator's handle soon names one with other ranks. */
static void created_and_freed(int rank)
{
    for (int i = 0; i < 8; i++) {
        MPI_Comm part, copy;
        MPI_Comm_split(MPI_COMM_WORLD, rank % (i % 3 + 1), i % 2 ? -rank : rank, &part);
        all_kinds("a split communicator", part, i + 1);
        MPI_Comm_dup(part, &copy);
        MPI_Comm_free(&part);
        all_kinds("a copy that outlives its original", copy, i + 1);
        MPI_Comm_free(&copy);
    }
    all_kinds("MPI_COMM_SELF", MPI_COMM_SELF, 3);
}

static int gather_when_freed(MPI_Comm comm, int key, void *value, void *state)
{
    int rank = rank_in(comm), all[MAX_RANKS];
    passed_on++;
    return MPI_Allgather(&rank, 1, MPI_INT, all, 1, MPI_INT, comm);
}

/* A call in a delete callback leaves nothing behind for the next communicator with that handle. */
static void used_while_freed(int rank)
{
    int key;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, gather_when_freed, &key, NULL);
    for (int is_open = 0; is_open < 2; is_open++) {
        MPI_Comm comm;
        MPI_Comm_dup(MPI_COMM_WORLD, &comm);
        MPI_Comm_set_attr(comm, key, NULL);
        if (is_open)
            all_kinds("before a delete callback", comm, 1);
        MPI_Comm_free(&comm);
        MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, &comm);
        all_kinds("after a delete callback", comm, 1);
        MPI_Comm_free(&comm);
    }
    MPI_Comm_free_keyval(&key);
}

/* Rank 0 alone has had many communicators, so its tags for the next differ from the others'. */
static void one_rank_far_ahead(int rank)
{
    enum { HELD = 200 };
    MPI_Comm held[HELD], next;
    for (int i = 0; rank == 0 && i < HELD; i++) {
        MPI_Comm_dup(MPI_COMM_SELF, &held[i]);
        all_kinds("many communicators", held[i], 1);
    }
    MPI_Comm_dup(MPI_COMM_WORLD, &next);
    all_kinds("after many communicators", next, 1);
    MPI_Comm_free(&next);
    for (int i = 0; rank == 0 && i < HELD; i++)
        MPI_Comm_free(&held[i]);
}

static void intercommunicator(int rank)
{
    MPI_Comm half, both;
    int remote, all[MAX_RANKS], side = rank % 2;
    MPI_Comm_split(MPI_COMM_WORLD, side, rank, &half);
    MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, 1 - side, 9, &both);
    MPI_Comm_remote_size(both, &remote);
    MPI_Allgather(&rank, 1, MPI_INT, all, 1, MPI_INT, both);
    for (int r = 0; r < remote; r++)
        require(all[r] == 2 * r + 1 - side, "an intercommunicator", "wrong value from allgather");
    all[0] = -1;
    int root = side ? 0 : rank == 0 ? MPI_ROOT : MPI_PROC_NULL;
    MPI_Gather(&rank, 1, MPI_INT, all, 1, MPI_INT, root, both);
    require(rank != 0 || all[0] == 1, "an intercommunicator", "wrong value from gather");
    passed_on += 2;
    MPI_Comm_free(&both);
    MPI_Comm_free(&half);
}

static int refuse_copy(MPI_Comm comm, int key, void *state, void *from, void *to, int *flag)
{
    require(false, "attributes", "the program's copy callback ran");
    return MPI_SUCCESS;
}

/* The first call sets the communicator up. The program must not notice. */
static void invisible(int rank)
{
    MPI_Comm comm;
    MPI_Request request;
    int key, got = -1, arrived, all[MAX_RANKS];
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_create_keyval(refuse_copy, MPI_COMM_NULL_DELETE_FN, &key, NULL);
    MPI_Comm_set_attr(comm, key, NULL);
    MPI_Irecv(&got, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &request);
    MPI_Allgather(&rank, 1, MPI_INT, all, 1, MPI_INT, comm);
    served++;
    MPI_Test(&request, &arrived, MPI_STATUS_IGNORE);
    require(!arrived, "a wildcard receive", "it took one of the library's messages");
    MPI_Send(&rank, 1, MPI_INT, rank, 0, comm);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Comm_free(&comm);
    MPI_Comm_free_keyval(&key);
}

/* Rank 1 reaches the allgather only after rank 0, which waits in it, has taken its message. */
static void progress(int rank)
{
    enum { LEN = 1 << 20 };
    char *data = calloc(LEN, 1);
    int all[MAX_RANKS];
    MPI_Request request = MPI_REQUEST_NULL;
    if (rank == 0)
        MPI_Irecv(data, LEN, MPI_BYTE, 1, 5, MPI_COMM_WORLD, &request);
    if (rank == 1) {
        nanosleep(&(struct timespec){.tv_nsec = 20000000}, NULL);
        MPI_Ssend(data, LEN, MPI_BYTE, 0, 5, MPI_COMM_WORLD);
    }
    MPI_Allgather(&rank, 1, MPI_INT, all, 1, MPI_INT, MPI_COMM_WORLD);
    served++;
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    free(data);
}

static void *work(void *comm)
{
    for (int i = 0; i < 10; i++)
        all_kinds("threads", *(MPI_Comm *)comm, i * i * 80 + 1);
    return NULL;
}

static void threads(void)
{
    enum { THREADS = 3 };
    MPI_Comm comms[THREADS];
    pthread_t workers[THREADS];
    for (int t = 0; t < THREADS; t++)
        MPI_Comm_dup(MPI_COMM_WORLD, &comms[t]);
    for (int t = 0; t < THREADS; t++)
        pthread_create(&workers[t], NULL, work, &comms[t]);
    for (int t = 0; t < THREADS; t++)
        pthread_join(workers[t], NULL);
    /* A communicator may move to another thread. */
    for (int t = 0; t < THREADS; t++) {
        all_kinds("after its thread ended", comms[t], 2);
        MPI_Comm_free(&comms[t]);
    }
}

static int gather_at_the_end(MPI_Comm self, int key, void *value, void *state)
{
    all_kinds("inside MPI_Finalize", MPI_COMM_WORLD, 2);
    return MPI_SUCCESS;
}

void test_communicators(void)
{
    int rank = rank_in(MPI_COMM_WORLD), key;
    threads();
    all_kinds("MPI_COMM_WORLD", MPI_COMM_WORLD, 1);
    created_and_freed(rank);
    used_while_freed(rank);
    one_rank_far_ahead(rank);
    invisible(rank);
    if (size_of(MPI_COMM_WORLD) > 1) {
        intercommunicator(rank);
        progress(rank);
    }
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, gather_at_the_end, &key, NULL);
    MPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
}
