/* First calls on a communicator, made while the program is busy with other things. */
#include "check.h"

#include <pthread.h>

static void allgather(const char *name, MPI_Comm comm)
{
    int rank = rank_in(comm), all[MAX_RANKS];
    MPI_Allgather(&rank, 1, MPI_INT, all, 1, MPI_INT, comm);
    served++;
    for (int r = 0; r < size_of(comm); r++)
        require(all[r] == r, name, "wrong value");
}

/* A communicator that we made now could deadlock with the one that the program is making. */
static void during_idup(bool of_another, bool opposite)
{
    MPI_Comm comm, other, child;
    MPI_Request request;
    MPI_Comm_dup(MPI_COMM_WORLD, &other);
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    bool late = opposite && rank_in(comm) % 2;
    if (late)
        allgather("before MPI_Comm_idup", comm);
    MPI_Comm_idup(of_another ? other : comm, &child, &request);
    if (!late)
        allgather("during MPI_Comm_idup", comm);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Comm_free(&child);
    MPI_Comm_free(&other);
    MPI_Comm_free(&comm);
}

static void *duplicate(void *comm)
{
    MPI_Comm child;
    MPI_Comm_dup(*(MPI_Comm *)comm, &child);
    MPI_Comm_free(&child);
    return NULL;
}

/* A thread of rank 0 waits in MPI_Comm_dup, which the others enter only after the allgather. */
static void during_dup_on_a_thread(void)
{
    MPI_Comm comm, other;
    pthread_t thread;
    MPI_Comm_dup(MPI_COMM_WORLD, &other);
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    if (rank_in(comm) == 0) {
        pthread_create(&thread, NULL, duplicate, &other);
        nanosleep(&(struct timespec){.tv_nsec = 20000000}, NULL);
    }
    allgather("during MPI_Comm_dup", comm);
    if (rank_in(comm) == 0)
        pthread_join(thread, NULL);
    else
        duplicate(&other);
    MPI_Comm_free(&other);
    MPI_Comm_free(&comm);
}

/* Small gathers do not wait for their root, so programs get away with either order. */
static void gathers_in_opposite_order(void)
{
    MPI_Comm comms[2];
    int rank = rank_in(MPI_COMM_WORLD), all[MAX_RANKS];
    for (int i = 0; i < 2; i++) {
        MPI_Comm_dup(MPI_COMM_WORLD, &comms[i]);
        allgather("opposite order", comms[i]);
    }
    for (int turn = 0; turn < 2; turn++) {
        int i = rank == 0 ? turn : 1 - turn, mine = 100 * i + rank;
        MPI_Gather(&mine, 1, MPI_INT, all, 1, MPI_INT, 0, comms[i]);
        served++;
        for (int r = 0; rank == 0 && r < size_of(comms[i]); r++)
            require(all[r] == 100 * i + r, "opposite order", "it took another communicator's block");
    }
    MPI_Comm_free(&comms[0]);
    MPI_Comm_free(&comms[1]);
}

void test_beside(void)
{
    for (int turn = 0; turn < 5; turn++) {
        during_idup(false, false);
        during_idup(true, false);
        during_idup(true, true);
    }
    during_dup_on_a_thread();
    gathers_in_opposite_order();
}

/* With GATHERKIT_SERVE_AFTER=10, a communicator waits for ten small calls or one large one, and
 * then for an allgather. */
void test_waiting(void)
{
    for (int count = 1; count <= 20000; count *= 20000) {
        MPI_Comm comm;
        MPI_Comm_split(MPI_COMM_WORLD, 0, -rank_in(MPI_COMM_WORLD), &comm);
        for (int i = 0; i < 16; i++) {
            struct call call = uniform("waiting", (i + ALLGATHER) % KINDS, comm, count, MPI_INT);
            check(&call);
        }
        MPI_Comm_free(&comm);
    }
    served -= 12;
    passed_on += 12;
}
