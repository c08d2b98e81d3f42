/* An MPI program that knows nothing of gatherkit. It is run with the library preloaded. */
#include <mpi.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { MAX_RANKS = 32 };

enum kind { GATHER, GATHERV, ALLGATHER, ALLGATHERV, KINDS };

/* One rank's arguments. The plain calls read only counts[0]. */
struct call {
    const char *name;
    enum kind kind;
    MPI_Comm comm;
    int root;
    bool in_place;
    int send_count;
    MPI_Datatype send_type;
    int counts[MAX_RANKS];
    int displacements[MAX_RANKS];
    MPI_Datatype recv_type;
};

/* The calls made so far that the library should have served, and passed on. */
extern atomic_int served, passed_on;

int rank_in(MPI_Comm comm);
int size_of(MPI_Comm comm);

/* Ends the job unless `holds`. */
void require(bool holds, const char *name, const char *what);

/* A call in which every rank gives `count` elements, packed in rank order. */
struct call uniform(const char *name, enum kind kind, MPI_Comm comm, int count, MPI_Datatype type);

/* Places the blocks in rank order, `gap` elements apart, and sends this rank's count. */
void lay_out(struct call *call, int gap);

/* Makes the call, with junk in every argument that the standard says is ignored, and compares
 * every byte in and around the buffers with what plain sends and receives give. */
void check(const struct call *call);

/* The median, over the samples, of the slowest rank's time in microseconds. */
double median(double *times, int samples);

void test_layouts(MPI_Comm comm);
void test_datatypes(MPI_Comm comm);
void test_communicators(void);
void test_errors(void);
void test_erroneous(void);
void test_beside(void);
void test_ahead(void);
void test_waiting(void);
void test_huge(void);
void time_changing_counts(void);
void time_harm(void);
void time_alone(void);
