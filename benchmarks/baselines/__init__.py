"""Other ways to learn a policy. A method's module has `fit(logs) -> policy`."""
