/* Ranks that describe the same data differently. */
#include "check.h"

#include <sys/mman.h>

/* A datatype that holds `ints` integers. */
struct shape {
    MPI_Datatype type;
    int ints;
};

enum { SHAPES = 11 };

static MPI_Datatype resized(MPI_Datatype inner, MPI_Aint lower, MPI_Aint extent)
{
    MPI_Datatype type;
    MPI_Type_create_resized(inner, lower, extent, &type);
    return type;
}

static void make_shapes(struct shape shapes[SHAPES])
{
    MPI_Datatype pair, strided, dense, swapped, shifted, copy, corner;
    MPI_Type_contiguous(2, MPI_INT, &pair);
    MPI_Type_vector(3, 2, 5, MPI_INT, &strided);
    MPI_Type_vector(2, 3, 3, MPI_INT, &dense);
    /* No holes, so its size and extent look contiguous, but the order is not. */
    MPI_Type_create_indexed_block(3, 1, (int[]){2, 0, 1}, MPI_INT, &swapped);
    MPI_Type_create_hindexed(1, (int[]){2}, (MPI_Aint[]){12}, MPI_INT, &shifted);
    MPI_Type_dup(swapped, &copy);
    MPI_Type_create_subarray(2, (int[]){3, 4}, (int[]){2, 2}, (int[]){1, 1}, MPI_ORDER_C, MPI_INT, &corner);
    struct shape all[SHAPES] = {
        {MPI_INT, 1}, {MPI_2INT, 2}, {pair, 2}, {strided, 6}, {dense, 6}, {swapped, 3}, {shifted, 2},
        {copy, 3}, {corner, 4}, {resized(MPI_INT, -4, 12), 1}, {resized(pair, 0, -8), 2},
    };
    for (int i = 0; i < SHAPES; i++) {
        if (i >= 2)
            MPI_Type_commit(&all[i].type);
        shapes[i] = all[i];
    }
}

static void mixed(MPI_Comm comm, enum kind kind, struct shape send, struct shape recv, int turn)
{
    /* Twelve integers are a whole number of elements of every shape. */
    int unit = turn % 5 == 4 ? 12 * 250 : 12;
    struct call call = uniform("mixed datatypes", kind, comm, unit / recv.ints, recv.type);
    if (kind == GATHERV || kind == ALLGATHERV) {
        /* An allgather with an empty block is passed on, and Open MPI hangs on these types. */
        for (int r = 0; r < size_of(comm); r++)
            call.counts[r] *= (r + turn) % 3 + (kind == ALLGATHERV);
        lay_out(&call, turn % 2);
    }
    call.send_type = send.type;
    call.send_count = call.send_count * recv.ints / send.ints;
    call.root = turn % size_of(comm);
    call.in_place = turn % 3 == 2;
    check(&call);
}

static void one_element_as_many(MPI_Comm comm, enum kind kind)
{
    struct call call = uniform("12,000 bytes as one element", kind, comm, 3000, MPI_INT);
    MPI_Type_contiguous(3000, MPI_INT, &call.send_type);
    MPI_Type_commit(&call.send_type);
    call.send_count = 1;
    check(&call);
    MPI_Type_free(&call.send_type);
}

/* A type that is used this often is packed from a chart of it, and no longer by the library. A
 * chart copies 64 elements at a time. `ints` is 0 for a type that is not made of integers. */
static void charted(MPI_Comm comm, struct shape shape)
{
    static const int many[] = {64, 65, 200};
    for (int i = 0; i < 90; i++) {
        struct call call = uniform("a type in long use", i % KINDS, comm, i < 85 ? 1 + i % 3 : many[i % 3], shape.type);
        call.in_place = i % 5 == 0;
        check(&call);
        if (i < 80 || !shape.ints)
            continue;
        call.send_type = MPI_INT;
        call.send_count *= shape.ints;
        check(&call);
    }
}

static void holes(MPI_Comm comm, enum kind kind)
{
    MPI_Datatype record, empty;
    MPI_Type_create_struct(2, (int[]){1, 2}, (MPI_Aint[]){0, 8}, (MPI_Datatype[]){MPI_CHAR, MPI_DOUBLE}, &record);
    MPI_Type_contiguous(0, MPI_INT, &empty);
    MPI_Type_commit(&record);
    MPI_Type_commit(&empty);
    MPI_Datatype types[] = {MPI_SHORT_INT, MPI_DOUBLE_INT, record, empty};
    for (int i = 0; i < 4; i++) {
        struct call call = uniform("a datatype with holes", kind, comm, 3, types[i]);
        check(&call);
        if (kind == ALLGATHER && types[i] != empty)
            charted(comm, (struct shape){types[i], 0});
    }
    MPI_Type_free(&record);
    MPI_Type_free(&empty);
}

/* Each rank's block becomes a column: the blocks interleave. */
static void columns(MPI_Comm comm, enum kind kind)
{
    MPI_Datatype column;
    MPI_Type_vector(3, 1, size_of(comm), MPI_INT, &column);
    struct call call = uniform("columns", kind, comm, 1, resized(column, 0, sizeof(int)));
    MPI_Type_commit(&call.recv_type);
    call.send_type = MPI_INT;
    call.send_count = 3;
    check(&call);
    MPI_Type_free(&call.recv_type);
    MPI_Type_free(&column);
}

/* A freed datatype's handle soon names another. */
static void reused_handles(MPI_Comm comm)
{
    for (int stride = 2; stride < 6; stride++) {
        MPI_Datatype type;
        MPI_Type_vector(2, 2, 2 + stride % 2, MPI_INT, &type);
        MPI_Type_commit(&type);
        struct call call = uniform("a reused datatype handle", ALLGATHER, comm, 2, type);
        /* Often enough for the library to remember the type. */
        for (int i = 0; i < 20; i++)
            check(&call);
        MPI_Type_free(&type);
    }
}

static MPI_Datatype at_address(int *place)
{
    MPI_Aint address;
    MPI_Datatype type;
    MPI_Get_address(place, &address);
    MPI_Type_create_hindexed(1, (int[]){1}, &address, MPI_INT, &type);
    MPI_Type_commit(&type);
    return type;
}

static void bottom(MPI_Comm comm)
{
    static int mine, all[MAX_RANKS];
    mine = rank_in(comm) + 5;
    MPI_Datatype send = at_address(&mine), recv = at_address(all);
    MPI_Allgather(MPI_BOTTOM, 1, send, MPI_BOTTOM, 1, recv, comm);
    served++;
    for (int r = 0; r < size_of(comm); r++)
        require(all[r] == r + 5, "MPI_BOTTOM", "wrong value");
    MPI_Type_free(&send);
    MPI_Type_free(&recv);
}

/* Open MPI also takes addresses as the displacements of plain bytes. MPICH refuses that. */
static void addresses_as_displacements(MPI_Comm comm)
{
#ifdef OPEN_MPI
    char *all = mmap((void *)(1 << 28), 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require((size_t)all < 1u << 30, "addresses as displacements", "no low memory");
    char mine = (char)(rank_in(comm) + 5);
    int counts[MAX_RANKS], places[MAX_RANKS];
    for (int r = 0; r < size_of(comm); r++)
        counts[r] = 1, places[r] = (int)(size_t)(all + r);
    MPI_Allgatherv(&mine, 1, MPI_BYTE, MPI_BOTTOM, counts, places, MPI_BYTE, comm);
    served++;
    for (int r = 0; r < size_of(comm); r++)
        require(all[r] == r + 5, "addresses as displacements", "wrong value");
    munmap(all, 4096);
#else
    (void)comm;
#endif
}

void test_datatypes(MPI_Comm comm)
{
    struct shape shapes[SHAPES];
    make_shapes(shapes);
    int rank = rank_in(comm);
    for (enum kind kind = 0; kind < KINDS; kind++) {
        for (int turn = 0; turn < 3 * SHAPES; turn++)
            mixed(comm, kind, shapes[(turn + rank) % SHAPES], shapes[(turn / 3 + 2 * rank) % SHAPES], turn);
        one_element_as_many(comm, kind);
        holes(comm, kind);
        columns(comm, kind);
    }
    for (int i = 3; i < SHAPES; i++)
        charted(comm, shapes[i]);
    reused_handles(comm);
    bottom(comm);
    addresses_as_displacements(comm);
    for (int i = 2; i < SHAPES; i++)
        MPI_Type_free(&shapes[i].type);
}
