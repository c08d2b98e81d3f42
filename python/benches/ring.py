"""Times a ring written in Python, from its source to its latency, beside the built-in one."""

import sys
import time

import gatherkit as gk


@gk.algorithm
def ring(s: gk.Builder) -> None:
    p = s.ranks
    for step in range(p - 1):
        for rank in range(p):
            s.send(rank, (rank + 1) % p, (rank - step) % p)


ranks = int(sys.argv[1]) if len(sys.argv) > 1 else 1024
algorithms: list[gk.Algorithm | str] = [ring, "ring"]
for algorithm in algorithms:
    started = time.perf_counter()
    (row,) = gk.compare(algorithms=algorithm, nodes=ranks // 4, ranks_per_node=4, sizes=8)
    seconds = time.perf_counter() - started
    print(f"{row['algorithm']:8} {row['latency_us']:10.1f} us, found in {seconds:.2f} s")
