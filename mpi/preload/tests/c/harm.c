/* Times the programs on which the preload library has least to gain. */
#include "check.h"

#include <stdio.h>

enum { SAMPLES = 41, LARGE = 8 << 20 };

static bool native;
static int rank;
static char *data, *room;
static MPI_Datatype every_other, pair, record, column;
static MPI_Comm copies[2];

static void allgather(int count, MPI_Datatype type, MPI_Comm comm)
{
    (native ? PMPI_Allgather : MPI_Allgather)(data, count, type, room, count, type, comm);
}

static void on_a_new_communicator(int calls)
{
    MPI_Comm comm;
    MPI_Comm_split(MPI_COMM_WORLD, 0, rank, &comm);
    for (int i = 0; i < calls; i++)
        allgather(1, MPI_INT, comm);
    MPI_Comm_free(&comm);
}

/* Rank 1 enters the allgather only once rank 0, which waits in it, has moved its message. */
static void beside_a_message(int count, MPI_Datatype type)
{
    MPI_Request request = MPI_REQUEST_NULL;
    if (rank == 0)
        MPI_Isend(data, count, type, 1, 0, MPI_COMM_WORLD, &request);
    else
        MPI_Recv(room, count, type, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    allgather(1, MPI_INT, MPI_COMM_WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void beside_a_strided_message(int bytes)
{
    beside_a_message(bytes / sizeof(double), every_other);
}

static void beside_a_synchronous_message(int bytes)
{
    MPI_Request request = MPI_REQUEST_NULL;
    if (rank == 0)
        MPI_Irecv(room + 4096, bytes, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &request);
    else
        MPI_Ssend(data, bytes, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
    allgather(1, MPI_INT, MPI_COMM_WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void on_two_communicators(int bytes)
{
    allgather(bytes, MPI_BYTE, copies[0]);
    allgather(bytes, MPI_BYTE, copies[1]);
}

static void plain(int bytes)
{
    allgather(bytes, MPI_BYTE, MPI_COMM_WORLD);
}

static void derived(int bytes)
{
    allgather(bytes / (2 * sizeof(int)), pair, MPI_COMM_WORLD);
}

static void strided(int bytes)
{
    allgather(bytes / sizeof(double), every_other, MPI_COMM_WORLD);
}

static void records(int bytes)
{
    allgather((bytes + 11) / 12, record, MPI_COMM_WORLD);
}

static void gaps(int bytes)
{
    int counts[] = {bytes, bytes}, places[] = {0, bytes + 4096};
    (native ? PMPI_Allgatherv : MPI_Allgatherv)(data, bytes, MPI_BYTE, room, counts, places, MPI_BYTE, MPI_COMM_WORLD);
}

static void gather(int bytes)
{
    (native ? PMPI_Gather : MPI_Gather)(data, bytes, MPI_BYTE, room, bytes, MPI_BYTE, 0, MPI_COMM_WORLD);
}

static void strided_gather(int bytes)
{
    int count = bytes / sizeof(double);
    (native ? PMPI_Gather : MPI_Gather)(data, count, every_other, room, count, every_other, 0, MPI_COMM_WORLD);
}

/* The same bytes as one element, whose type is too large for a chart from 4 KiB on. */
static void column_gather(int bytes)
{
    (native ? PMPI_Gather : MPI_Gather)(data, 1, column, room, bytes, MPI_BYTE, 0, MPI_COMM_WORLD);
}

static void column_allgather(int bytes)
{
    allgather(1, column, MPI_COMM_WORLD);
}

/* A sample is this many turns, and the two forms take turns at being first. */
static void compare(const char *name, void (*turn)(int), int size, int turns)
{
    double times[2][SAMPLES];
    for (int i = 0; i < 2 * SAMPLES; i++) {
        native = (i + i / 2) % 2;
        MPI_Barrier(MPI_COMM_WORLD);
        double start = MPI_Wtime();
        for (int j = 0; j < turns; j++)
            turn(size);
        times[native][i / 2] = (MPI_Wtime() - start) / turns;
    }
    double ours = median(times[0], SAMPLES), theirs = median(times[1], SAMPLES);
    if (rank == 0)
        printf("%s %d: %.2f us, native %.2f us, ratio %.2f\n", name, size, ours, theirs, theirs / ours);
}

static void prepare(int ranks)
{
    rank = rank_in(MPI_COMM_WORLD);
    require(size_of(MPI_COMM_WORLD) == ranks, "timing", "wrong number of ranks");
    data = memset(aligned_alloc(4096, 2 * LARGE), 1, 2 * LARGE);
    room = memset(aligned_alloc(4096, 2 * LARGE), 1, 2 * LARGE);
}

void time_alone(void)
{
    prepare(1);
    compare("one rank, plain, bytes", plain, 8, 2000);
    compare("one rank, gather, bytes", gather, 8, 2000);
}

void time_harm(void)
{
    prepare(2);
    MPI_Type_create_resized(MPI_DOUBLE, 0, 2 * sizeof(double), &every_other);
    MPI_Type_contiguous(2, MPI_INT, &pair);
    MPI_Type_commit(&every_other);
    MPI_Type_commit(&pair);
    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, 8}, (MPI_Datatype[]){MPI_INT, MPI_DOUBLE}, &record);
    MPI_Type_commit(&record);
    MPI_Comm_dup(MPI_COMM_WORLD, &copies[0]);
    MPI_Comm_dup(MPI_COMM_WORLD, &copies[1]);

    compare("new communicator, calls", on_a_new_communicator, 1, 10);
    /* The worst case: it is freed just as it begins to be served. */
    compare("new communicator, calls", on_a_new_communicator, 4100, 1);
    compare("strided message pending, bytes", beside_a_strided_message, LARGE, 1);
    compare("synchronous message pending, bytes", beside_a_synchronous_message, 8, 100);
    compare("two communicators, bytes", on_two_communicators, 8, 200);
    compare("contiguous datatype, bytes", derived, 8, 200);
    for (int bytes = 8; bytes <= 2 << 20; bytes *= 64) {
        int turns = bytes < 4096 ? 200 : bytes < 1 << 20 ? 10 : 1;
        compare("plain, bytes", plain, bytes, turns);
        compare("strided, bytes", strided, bytes, turns);
        compare("padded records, bytes", records, bytes, turns);
        compare("gaps, bytes", gaps, bytes, turns);
        compare("gather, bytes", gather, bytes, turns);
        compare("strided gather, bytes", strided_gather, bytes, turns);
        MPI_Type_vector(bytes / sizeof(int), 1, 2, MPI_INT, &column);
        MPI_Type_commit(&column);
        compare("column, bytes", column_allgather, bytes, turns);
        compare("column gather, bytes", column_gather, bytes, turns);
        MPI_Type_free(&column);
    }
}
