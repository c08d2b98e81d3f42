#include "check.h"

#include <stdio.h>

/* Runs the groups of cases that the arguments name, and prints the totals that
 * GATHERKIT_VERBOSE should report. */
int main(int argc, char **argv)
{
    bool threads = false;
    for (int i = 1; i < argc; i++)
        threads |= !strcmp(argv[i], "communicators") || !strcmp(argv[i], "beside");
    int wanted = threads ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, provided;
    MPI_Init_thread(&argc, &argv, wanted, &provided);
    require(provided >= wanted, "start", "the MPI library lacks MPI_THREAD_MULTIPLE");
    require(size_of(MPI_COMM_WORLD) <= MAX_RANKS, "start", "too many ranks");

    for (int i = 1; i < argc; i++) {
        if (!strcmp(argv[i], "layouts"))
            test_layouts(MPI_COMM_WORLD);
        else if (!strcmp(argv[i], "datatypes"))
            test_datatypes(MPI_COMM_WORLD);
        else if (!strcmp(argv[i], "communicators"))
            test_communicators();
        else if (!strcmp(argv[i], "errors"))
            test_errors();
        else if (!strcmp(argv[i], "erroneous"))
            test_erroneous();
        else if (!strcmp(argv[i], "beside"))
            test_beside();
        else if (!strcmp(argv[i], "ahead"))
            test_ahead();
        else if (!strcmp(argv[i], "waiting"))
            test_waiting();
        else if (!strcmp(argv[i], "huge"))
            test_huge();
        else if (!strcmp(argv[i], "time-changing-counts"))
            time_changing_counts();
        else if (!strcmp(argv[i], "time-harm"))
            time_harm();
        else if (!strcmp(argv[i], "time-alone"))
            time_alone();
        else
            require(false, argv[i], "no such group of cases");
    }
    int rank = rank_in(MPI_COMM_WORLD);
    MPI_Finalize();
    if (rank == 0)
        printf("served %d calls and passed on %d\n", served, passed_on);
    return 0;
}
