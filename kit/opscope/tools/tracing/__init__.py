"""`opscope.trace`: every op of a PyTorch model's forward pass, judged on the inputs that it really got."""
