"""Other ways to learn a policy. Each module has `fit(logs) -> policy`, and needs the peers."""
