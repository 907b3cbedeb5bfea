"""Functions of a model: log Z, samples, gaps and scores."""
