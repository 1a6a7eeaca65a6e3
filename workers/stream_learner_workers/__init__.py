"""The worker, which leases streams, reads their input, runs the engine and commits."""
