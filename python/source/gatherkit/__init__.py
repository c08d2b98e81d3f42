"""Compare, prove and tune gather and allgather algorithms on simulated machines.

The functions are named after the commands, and their keywords after the flags:

    import gatherkit as gk
    rows = gk.compare(algorithms=["ring", "bruck"], sizes=[8, "64KiB"], nodes=32)
    rows[0]["latency_us"]
"""

from ._algorithm import Algorithm, algorithm
from ._commands import (
    bench,
    calibrate,
    compare,
    explain,
    export,
    plot,
    run,
    synthesize,
    tune,
    validate,
    verify,
)
from ._errors import Error, Failure, GatherkitWarning, NotApplicable, UsageError
from ._machine import Machine
from ._native import VERSION, Builder, Schedule
from ._results import Figure, Results

__version__ = VERSION
__all__ = [
    "Algorithm",
    "Builder",
    "Error",
    "Failure",
    "Figure",
    "GatherkitWarning",
    "Machine",
    "NotApplicable",
    "Results",
    "Schedule",
    "UsageError",
    "algorithm",
    "bench",
    "calibrate",
    "compare",
    "explain",
    "export",
    "plot",
    "run",
    "synthesize",
    "tune",
    "validate",
    "verify",
]
