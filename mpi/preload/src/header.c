/* What mpi.h gives only as macros, or differently in each library. See header.rs. */
#include <mpi.h>
#include <stdbool.h>

const void *const GATHERKIT_IN_PLACE = MPI_IN_PLACE;
const MPI_Datatype GATHERKIT_PACKED = MPI_PACKED;

/* Whether the library's own gathers leave large blocks in its buffers and return. Intel's does so
 * with 1 MiB on one host, where the others stop below 16 KiB. */
#ifdef I_MPI_VERSION
const bool GATHERKIT_BUFFERS_LARGE_BLOCKS = true;
#else
const bool GATHERKIT_BUFFERS_LARGE_BLOCKS = false;
#endif

/* Says whether `type` is predefined. If it only repeats one other type at a fixed stride, gives
 * that as `inner`, and otherwise MPI_DATATYPE_NULL. */
int gatherkit_decode(MPI_Datatype type, bool *predefined, MPI_Datatype *inner)
{
    int combiner, ints[3];
    MPI_Aint addresses[2];
#if MPI_VERSION >= 4
    /* The plain calls refuse a type that was made with large counts. */
    MPI_Count n[4], counts[3];
    int code = PMPI_Type_get_envelope_c(type, &n[0], &n[1], &n[2], &n[3], &combiner);
#else
    int n[3];
    int code = PMPI_Type_get_envelope(type, &n[0], &n[1], &n[2], &combiner);
#endif
    *inner = MPI_DATATYPE_NULL;
    if (code != MPI_SUCCESS)
        return code;
    /* The Fortran 90 kinds are predefined too: they must not be freed. */
    *predefined = combiner == MPI_COMBINER_NAMED || combiner == MPI_COMBINER_F90_REAL ||
                  combiner == MPI_COMBINER_F90_COMPLEX || combiner == MPI_COMBINER_F90_INTEGER;
    if (combiner != MPI_COMBINER_DUP && combiner != MPI_COMBINER_CONTIGUOUS &&
        combiner != MPI_COMBINER_VECTOR && combiner != MPI_COMBINER_HVECTOR &&
        combiner != MPI_COMBINER_RESIZED)
        return MPI_SUCCESS;
#if MPI_VERSION >= 4
    return PMPI_Type_get_contents_c(type, n[0], n[1], n[2], n[3], ints, addresses, counts, inner);
#else
    return PMPI_Type_get_contents(type, n[0], n[1], n[2], ints, addresses, inner);
#endif
}
