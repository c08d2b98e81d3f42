/* Calls that the standard forbids but the libraries run: ranks send less than there is room for. */
#include "check.h"

enum { ROOM = 6000, UNTOUCHED = -1 };

/* Rank r sends `most` integers, or fewer if `uneven`, into places of ROOM that are `stride` apart. */
static void roomy(enum kind kind, int most, bool uneven, bool in_place, int stride)
{
    MPI_Comm comm = MPI_COMM_WORLD;
    int rank = rank_in(comm), ranks = size_of(comm), root = ranks - 1;
    int sent[MAX_RANKS], counts[MAX_RANKS], places[MAX_RANKS], mine[ROOM];
    int *all = memset(malloc(ranks * ROOM * stride * sizeof *all), UNTOUCHED, ranks * ROOM * stride * sizeof *all);
    for (int r = 0; r < ranks; r++)
        sent[r] = uneven ? 1 + (most - 1) / (r + 1) : most, counts[r] = ROOM, places[r] = r * ROOM;
    for (int i = 0; i < sent[rank]; i++) {
        mine[i] = rank * ROOM + i;
        if (in_place)
            all[mine[i] * stride] = mine[i];
    }
    MPI_Datatype type;
    MPI_Type_create_resized(MPI_INT, 0, stride * sizeof(int), &type);
    MPI_Type_commit(&type);
    const void *send = in_place && rank == root ? MPI_IN_PLACE : mine;
    if (kind == GATHER)
        MPI_Gather(send, sent[rank], MPI_INT, all, ROOM, type, root, comm);
    else if (kind == GATHERV)
        MPI_Gatherv(send, sent[rank], MPI_INT, all, counts, places, type, root, comm);
    else if (kind == ALLGATHER)
        MPI_Allgather(mine, sent[rank], MPI_INT, all, ROOM, type, comm);
    else
        MPI_Allgatherv(mine, sent[rank], MPI_INT, all, counts, places, type, comm);
    served++;
    for (int i = 0; (kind >= ALLGATHER || rank == root) && i < ranks * ROOM * stride; i++) {
        int element = i / stride;
        bool filled = i % stride == 0 && element % ROOM < sent[element / ROOM];
        require(all[i] == (filled ? element : UNTOUCHED), "room to spare", "wrong value");
    }
    MPI_Type_free(&type);
    free(all);
}

void test_erroneous(void)
{
    const int sizes[] = {2, 30, 5000};
    for (enum kind kind = 0; kind < KINDS; kind++)
        for (int i = 0; i < 3 * 8; i++)
            roomy(kind, sizes[i / 8], i & 1, i & 2, i & 4 ? 2 : 1);
}
