"""Each module gives `train(workload)`, `predict(workload, x)` or both, as jobs to time."""
