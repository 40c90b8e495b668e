"""Is a bundle right, how fast is it, and where does its time go. Importing this loads no compiler."""

from tvmflow.bundle.manifest import OutputCheck, Verification
from tvmflow.evaluation.peers import PEERS, check_peers
from tvmflow.evaluation.profiling import KernelProfile, Profile, profile
from tvmflow.evaluation.timing import Benchmark, Timing, benchmark
from tvmflow.evaluation.verification import compare, describe, passed, verify

__all__ = [
    "PEERS",
    "Benchmark",
    "KernelProfile",
    "OutputCheck",
    "Profile",
    "Timing",
    "Verification",
    "benchmark",
    "check_peers",
    "compare",
    "describe",
    "passed",
    "profile",
    "verify",
]
