"""Where a score stands among all that were logged, across workers and replicas."""
