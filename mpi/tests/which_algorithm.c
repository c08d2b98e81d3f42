/* which_algorithm BYTES...: makes each collective at each size, checks the result, and prints the
 * algorithm that the MPI library ran. Unless NEVER_IN_PLACE is set, it checks them in place too.
 * With UNEQUAL_JUNK, the ranks of MPI_Allgather then differ in the arguments that are ignored.
 * Link it with -rdynamic, so that the library calls the functions below in place of its own. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* None of the watched functions has more than 11 arguments, all integers or pointers. */
#define PARAMETERS long a, long b, long c, long d, long e, long f, long g, long h, long i, long j, long k
#define FORWARD(name) ((long (*)(PARAMETERS))dlsym(RTLD_NEXT, name))(a, b, c, d, e, f, g, h, i, j, k)

#ifdef OPEN_MPI

static const char *first_seen;

#define WATCH(collective, algorithm)                                  \
    long ompi_coll_base_##collective##_intra_##algorithm(PARAMETERS)  \
    {                                                                 \
        first_seen = first_seen ? first_seen : #algorithm;            \
        return FORWARD("ompi_coll_base_" #collective "_intra_" #algorithm); \
    }
WATCH(allgather, ring)
WATCH(allgather, bruck)
WATCH(allgather, recursivedoubling)
WATCH(allgatherv, ring)
WATCH(allgatherv, bruck)
WATCH(gather, binomial)
WATCH(gather, linear_sync)

static void forget(void)
{
    first_seen = NULL;
}

static const char *algorithm(void)
{
    return first_seen ? first_seen : "other";
}

static void prepare(int rank) {}

#else

/* MPICH hides its functions, so its messages tell. Of four ranks, rank 0 sends three in the ring
 * and two in the others, the first to rank 1 only in recursive doubling. */
static long sends, first_endpoint, rank_1;

long ucp_tag_send_nbx(PARAMETERS)
{
    if (sends++ == 0)
        first_endpoint = a;
    return FORWARD("ucp_tag_send_nbx");
}

static void forget(void)
{
    sends = 0;
}

static const char *algorithm(void)
{
    if (sends != 2)
        return sends == 3 ? "ring" : "other";
    return first_endpoint == rank_1 ? "recursivedoubling" : "bruck";
}

static void prepare(int rank)
{
    forget();
    if (rank == 0)
        MPI_Send(NULL, 0, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
    if (rank == 1)
        MPI_Recv(NULL, 0, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    rank_1 = first_endpoint;
}

#endif

int main(int argc, char **argv)
{
    if (argc == 2 && !strcmp(argv[1], "--library")) {
        char version[MPI_MAX_LIBRARY_VERSION_STRING];
        MPI_Get_library_version(version, &argc);
        puts(version);
        return 0;
    }
    int rank, ranks;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    prepare(rank);
    const char *names[] = {"gather", "allgather", "allgatherv"};
    for (int argument = 1; argument < argc; argument++) {
        int n = atoi(argv[argument]), counts[ranks], places[ranks];
        char *own = memset(malloc(n), rank + 1, n), *all = malloc(n * ranks);
        for (int r = 0; r < ranks; r++)
            counts[r] = n, places[r] = r * n;
        for (int turn = 0; turn < (getenv("NEVER_IN_PLACE") ? 3 : 6); turn++) {
            int function = turn % 3, in_place = turn >= 3 && (function > 0 || rank == 0);
            const void *send = in_place ? MPI_IN_PLACE : own;
            int count = in_place ? 0 : n;
            MPI_Datatype type = in_place ? MPI_DATATYPE_NULL : MPI_BYTE;
            if (in_place && function == 1 && rank % 2 && getenv("UNEQUAL_JUNK"))
                count = 2 * n, type = MPI_BYTE;
            memset(all, 0, n * ranks);
            memcpy(all + rank * n, own, in_place ? n : 0);
            forget();
            if (function == 0)
                MPI_Gather(send, count, type, all, n, MPI_BYTE, 0, MPI_COMM_WORLD);
            else if (function == 1)
                MPI_Allgather(send, count, type, all, n, MPI_BYTE, MPI_COMM_WORLD);
            else
                MPI_Allgatherv(send, count, type, all, counts, places, MPI_BYTE, MPI_COMM_WORLD);
            for (int byte = 0; rank == 0 && byte < n * ranks; byte++)
                if (all[byte] != byte / n + 1)
                    MPI_Abort(MPI_COMM_WORLD, 1);
            if (rank == 0 && turn < 3)
                printf("%s %d %s\n", names[function], n, algorithm());
        }
        free(own);
        free(all);
    }
    MPI_Finalize();
    return 0;
}
