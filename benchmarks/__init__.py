"""Speed suites and the papers' tables: `python -m benchmarks NAME`."""
