"""The service: policy, fusion, histograms, pages and metrics."""
