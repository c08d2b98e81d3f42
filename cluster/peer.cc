// Times the allgather of Gloo, or with -DPEER_MPI that of MPI, as `gatherkit bench --barrier-start`
// times ours: each call follows a barrier, and its sample is the slowest rank's time.
//
//   peer BYTES CALLS WARM_UP [INTERFACE EMPTY_FOLDER]
//
// Gloo's ranks meet in the folder, and read GATHERKIT_RANK and GATHERKIT_RANKS. Rank 0 prints the
// median in microseconds.

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <vector>

#ifdef PEER_MPI
#include <mpi.h>
#include <sys/syscall.h>
#include <unistd.h>

// Open MPI's ranks never sleep, and at best call this. With more ranks than cores they would take
// the cores from the network, so PEER_NAP_US turns each yield into a sleep.
extern "C" int sched_yield() noexcept {
    static const char *nap = std::getenv("PEER_NAP_US");
    return nap && *nap ? usleep(std::atoi(nap)) : syscall(SYS_sched_yield);
}

struct Peer {
    static constexpr int arguments = 0;
    int rank, ranks;

    explicit Peer(char **) {
        MPI_Init(nullptr, nullptr);
        MPI_Comm_rank(MPI_COMM_WORLD, &rank);
        MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    }
    ~Peer() { MPI_Finalize(); }

    void barrier() { MPI_Barrier(MPI_COMM_WORLD); }

    auto allgather(char *input, char *output, size_t bytes) {
        return [=] { MPI_Allgather(input, bytes, MPI_BYTE, output, bytes, MPI_BYTE, MPI_COMM_WORLD); };
    }
};
#else
#include <gloo/allgather.h>
#include <gloo/barrier.h>
#include <gloo/rendezvous/context.h>
#include <gloo/rendezvous/file_store.h>
#include <gloo/transport/tcp/device.h>

struct Peer {
    static constexpr int arguments = 2;
    int rank = variable("GATHERKIT_RANK"), ranks = variable("GATHERKIT_RANKS");
    std::shared_ptr<gloo::rendezvous::Context> context =
        std::make_shared<gloo::rendezvous::Context>(rank, ranks);

    static int variable(const char *name) { return std::stoi(std::getenv(name) ?: ""); }

    explicit Peer(char **place) {
        gloo::transport::tcp::attr where;
        where.iface = place[0];
        where.ai_family = AF_INET;
        auto device = gloo::transport::tcp::CreateDevice(where);
        gloo::rendezvous::FileStore store(place[1]);
        context->connectFullMesh(store, device);
    }

    void barrier() {
        gloo::BarrierOptions options(context);
        gloo::barrier(options);
    }

    // The buffers are registered once, outside the timing, as our plans are made outside it.
    auto allgather(char *input, char *output, size_t bytes) {
        auto options = std::make_shared<gloo::AllgatherOptions>(context);
        options->setInput(input, bytes);
        options->setOutput(output, bytes * ranks);
        return [=] { gloo::allgather(*options); };
    }
};
#endif

static char *pages(size_t bytes, int fill) {
    void *start = std::aligned_alloc(4096, (bytes / 4096 + 1) * 4096);
    return static_cast<char *>(std::memset(start, fill, bytes));
}

int main(int count, char **words) {
    if (count != 4 + Peer::arguments) {
        std::fputs("usage: peer BYTES CALLS WARM_UP [INTERFACE EMPTY_FOLDER]\n", stderr);
        return 2;
    }
    const size_t bytes = std::stoul(words[1]);
    const int calls = std::stoi(words[2]), warm_up = std::stoi(words[3]);
    Peer peer(words + 4);
    char *output = pages(bytes * peer.ranks, 0);
    auto call = peer.allgather(pages(bytes, peer.rank + 1), output, bytes);

    std::vector<double> own(calls), all(calls * peer.ranks), slowest(calls);
    for (int turn = -warm_up; turn < calls; turn++) {
        peer.barrier();
        const auto start = std::chrono::steady_clock::now();
        call();
        const std::chrono::duration<double, std::micro> time = std::chrono::steady_clock::now() - start;
        own[std::max(turn, 0)] = time.count();
    }
    peer.barrier();
    peer.allgather(reinterpret_cast<char *>(own.data()), reinterpret_cast<char *>(all.data()),
                   calls * sizeof(double))();
    peer.barrier();

    for (size_t at = 0; at < bytes * peer.ranks; at++) {
        if (output[at] != static_cast<char>(at / bytes + 1)) {
            std::fprintf(stderr, "rank %d has a wrong byte at %zu\n", peer.rank, at);
            return 1;
        }
    }
    for (size_t at = 0; at < all.size(); at++) {
        slowest[at % calls] = std::max(slowest[at % calls], all[at]);
    }
    std::sort(slowest.begin(), slowest.end());
    if (peer.rank == 0) {
        std::printf("%.3f\n", slowest[(calls - 1) / 2]);
    }
}
