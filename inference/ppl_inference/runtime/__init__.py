"""The device, compilation, threads and processes."""
