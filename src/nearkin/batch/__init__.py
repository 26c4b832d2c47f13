"""Tables in, predictions out, and the model file."""
