/* One rank of a job of processes, with no MPI. Start it with torchrun, mpirun or srun, or by hand:
 *
 *     export GATHERKIT_ADDRESS=127.0.0.1:29400 GATHERKIT_RANKS=2
 *     GATHERKIT_RANK=0 ./processes & GATHERKIT_RANK=1 ./processes
 */

#include <gatherkit.h>
#include <stdio.h>
#include <stdlib.h>

static void check(gatherkit_status status) {
    if (status != GATHERKIT_OK) {
        fprintf(stderr, "%s: %s\n", gatherkit_status_text(status), gatherkit_last_error());
        exit(1);
    }
}

int main(void) {
    gatherkit_comm *comm;
    check(gatherkit_comm_over_tcp(NULL, &comm));
    const uint32_t rank = gatherkit_comm_rank(comm), ranks = gatherkit_comm_ranks(comm);

    double square = (double)rank * rank, squares[ranks];
    check(gatherkit_allgather(comm, &square, sizeof square, squares, sizeof squares));

    /* A plan is checked once, and can run while this rank computes. */
    gatherkit_plan *plan;
    gatherkit_request *request;
    double half = square / 2, halves[ranks], sum = 0;
    check(gatherkit_plan_new(comm, &(gatherkit_call){.bytes = sizeof half}, &plan));
    check(gatherkit_plan_start(plan, &half, sizeof half, halves, sizeof halves, &request));
    for (uint32_t other = 0; other < ranks; other++) sum += squares[other];
    check(gatherkit_request_wait(request));

    printf("rank %u: the squares add up to %g, and half the last is %g\n", rank, sum, halves[ranks - 1]);
    gatherkit_plan_free(plan);
    gatherkit_comm_free(comm);
}
