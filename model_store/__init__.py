"""What a model is, and where its versions live."""
