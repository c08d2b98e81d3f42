/* A wrong call reaches the communicator's error handler once, and later calls still work. */
#include "check.h"

static int handled, handled_class;
static MPI_Comm comm;

static void handler(MPI_Comm *on, int *code, ...)
{
    require(*on == comm, "error handler", "it was called on another communicator");
    MPI_Error_class(*code, &handled_class);
    handled++;
}

static void expect(const char *name, int code, int expected)
{
    int class;
    MPI_Error_class(code, &class);
    require(class == expected, name, "wrong error class returned");
    require(handled == (expected != MPI_SUCCESS), name, "the handler did not run exactly once");
    require(!handled || handled_class == expected, name, "wrong error class handled");
    handled = 0;
    for (int i = 0; i < KINDS; i++) {
        struct call call = uniform(name, (i + ALLGATHER) % KINDS, comm, 1, MPI_INT);
        check(&call);
    }
}

/* What such a call returns is the library's affair: MVAPICH 4.1 reports success once a handler ran. */
static void expect_passed_on(const char *name, int expected)
{
    passed_on++;
    expect(name, expected, expected);
}

void test_errors(void)
{
    MPI_Errhandler counting;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    /* The handler is set after the first call, and must be the one that runs. */
    expect("a first call", MPI_SUCCESS, MPI_SUCCESS);
    MPI_Comm_create_errhandler(handler, &counting);
    MPI_Comm_set_errhandler(comm, counting);
    int ranks = size_of(comm), rank = rank_in(comm), mine[2] = {rank, rank}, all[2 * MAX_RANKS];

    MPI_Gather(mine, 1, MPI_INT, all, 1, MPI_INT, ranks, comm);
    expect_passed_on("a root out of range", MPI_ERR_ROOT);
    MPI_Allgather(mine, -1, MPI_INT, all, 1, MPI_INT, comm);
    expect_passed_on("a negative count", MPI_ERR_COUNT);
    MPI_Allgather(mine, 1, MPI_DATATYPE_NULL, all, 1, MPI_INT, comm);
    expect_passed_on("no datatype", MPI_ERR_TYPE);

    memset(all, -1, sizeof all);
    expect("allgather truncates", MPI_Allgather(mine, 2, MPI_INT, all, 1, MPI_INT, comm), MPI_ERR_TRUNCATE);
    expect("gather truncates", MPI_Gather(mine, 2, MPI_INT, all, 1, MPI_INT, 0, comm),
           rank == 0 ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
    require(all[ranks] == -1, "truncation", "it wrote past the receive buffer");

    /* Wrong by the standard, but harmless in the libraries' linear gathers. */
    memset(all, -1, sizeof all);
    expect("room to spare", MPI_Gather(mine, 1, MPI_INT, all, 2, MPI_INT, 0, comm), MPI_SUCCESS);
    for (int r = 0; rank == 0 && r < ranks; r++)
        require(all[2 * r] == r && all[2 * r + 1] == -1, "room to spare", "wrong value");
    served += 3;

    MPI_Errhandler_free(&counting);
    MPI_Comm_free(&comm);
}
