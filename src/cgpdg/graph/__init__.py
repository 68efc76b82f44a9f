"""Decision graphs: the model of the paper."""
