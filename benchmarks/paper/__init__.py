"""The MDP² paper's experiments, beside the methods that it names and those of today."""
