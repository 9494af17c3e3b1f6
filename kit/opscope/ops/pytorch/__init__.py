"""Each op by PyTorch's own kernel."""
