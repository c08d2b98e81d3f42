/* Programs that count on the library's buffering, as the standard does not let them. */
#include "check.h"

enum { TAG = 7 };

/* Rank `late` enters its gathers only once rank `early` has left them all. Rank 0 is the root. */
static void gathers_before_a_message(MPI_Comm comm, int calls, int early, int late)
{
    int rank = rank_in(comm), all[MAX_RANKS];
    if (rank == late)
        MPI_Recv(NULL, 0, MPI_INT, early, TAG, comm, MPI_STATUS_IGNORE);
    for (int i = 0; i < calls; i++) {
        int mine = 100 * i + rank, counts[MAX_RANKS], places[MAX_RANKS];
        for (int r = 0; r < MAX_RANKS; r++)
            counts[r] = 1, places[r] = r;
        /* The libraries' plain gathers are trees on more ranks. */
        if (size_of(comm) == 2)
            MPI_Gather(&mine, 1, MPI_INT, all, 1, MPI_INT, 0, comm);
        else
            MPI_Gatherv(&mine, 1, MPI_INT, all, counts, places, MPI_INT, 0, comm);
        served++;
        for (int r = 0; rank == 0 && r < size_of(comm); r++)
            require(all[r] == 100 * i + r, "gathers before a message", "wrong value");
    }
    if (rank == early)
        MPI_Send(NULL, 0, MPI_INT, late, TAG, comm);
}

/* The last rank has nothing to give, and comes only once the root has left. */
static void empty_blocks(MPI_Comm comm)
{
    int rank = rank_in(comm), last = size_of(comm) - 1, all[MAX_RANKS], counts[MAX_RANKS], places[MAX_RANKS];
    for (int r = 0; r <= last; r++)
        counts[r] = r < last, places[r] = r;
    if (rank == last)
        MPI_Recv(NULL, 0, MPI_INT, 0, TAG, comm, MPI_STATUS_IGNORE);
    MPI_Gatherv(&rank, counts[rank], MPI_INT, all, counts, places, MPI_INT, 0, comm);
    MPI_Gather(&rank, 0, MPI_INT, all, 0, MPI_INT, 0, comm);
    MPI_Allgather(&rank, 0, MPI_INT, all, 0, MPI_INT, comm);
    served += 3;
    if (rank == 0)
        MPI_Send(NULL, 0, MPI_INT, last, TAG, comm);
}

/* Blocks change their route with their size, their type and the root's delay, and keep their order. */
static void routes(MPI_Comm comm)
{
    enum { MOST = 5000 };
    static int mine[2 * MOST], all[2 * MOST * MAX_RANKS];
    int rank = rank_in(comm);
    MPI_Datatype types[2] = {MPI_INT};
    MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &types[1]);
    MPI_Type_commit(&types[1]);
    unsigned state = 1;
    for (int i = 0; i < 3000; i++) {
        state = state * 1664525 + 1013904223;
        int dice = state >> 16, burst = i % 1000 < 500;
        int count = burst ? 1 + dice % 60 : dice % 4 ? 1 + dice % 300 : MOST;
        int sent = (dice >> (4 + rank % 4)) & 1, received = (dice >> 9) & 1;
        if (rank == 0 && i % 250 == 0)
            nanosleep(&(struct timespec){.tv_nsec = 3000000}, NULL);
        for (int j = 0; j < count; j++)
            mine[j << sent] = i + 7 * rank + j;
        MPI_Gather(mine, count, types[sent], all, count, types[received], 0, comm);
        served++;
        for (int j = 0; rank == 0 && j < count * size_of(comm); j++)
            require(all[j << received] == i + 7 * (j / count) + j % count, "routes", "wrong value");
    }
    MPI_Type_free(&types[1]);
}

void test_ahead(void)
{
    MPI_Comm fresh;
    MPI_Comm_dup(MPI_COMM_WORLD, &fresh);
    /* One of these is the call at which the communicator has waited long enough to be opened. */
    for (int i = 0; i < 20; i++)
        gathers_before_a_message(fresh, 1, 1, 0);
    empty_blocks(fresh);
    MPI_Comm_free(&fresh);
    for (int i = 0; i < 3; i++) {
        gathers_before_a_message(MPI_COMM_WORLD, 400, 1, 0);
        if (size_of(MPI_COMM_WORLD) > 2)
            gathers_before_a_message(MPI_COMM_WORLD, 400, 2, 1);
        empty_blocks(MPI_COMM_WORLD);
    }
    routes(MPI_COMM_WORLD);
}
