"""What the RBM's commands do. These modules import the library, so a command loads them only when it runs."""
