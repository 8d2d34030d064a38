"""The offline job: logs to a table, a table to a model, a model to its evaluation."""
