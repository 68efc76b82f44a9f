"""Each module has `run(wanted)`, which prints its tables for the cases that `wanted(name)` accepts."""
