// Gives TACOS a graph. Its file has the ranks, the pieces of a block and their bytes, then for each
// link its two ends, GiB/s and microseconds. It prints the collective's time in microseconds.
#include <fstream>
#include <iostream>
#include <tacos/collective/all_gather.h>
#include <tacos/synthesizer/synthesizer.h>

struct Listed : tacos::Topology {
    Listed(int ranks, std::istream& file) {
        setNpusCount_(ranks);
        int from, to;
        for (double bandwidth, latency; file >> from >> to >> bandwidth >> latency;)
            connect_(from, to, bandwidth, latency, true);
    }
};

int main(int, char** arguments) {
    std::ifstream file(arguments[1]);
    int ranks, pieces;
    long bytes;
    file >> ranks >> pieces >> bytes;
    const Listed graph(ranks, file);
    std::cout << std::fixed << tacos::Synthesizer().solve(graph, tacos::AllGather(ranks, pieces), bytes);
}
