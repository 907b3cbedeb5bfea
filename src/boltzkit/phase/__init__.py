"""Phase retrieval by variational Bayes.

Inside this package each right-hand side is a row. Complex rows are real arrays of shape (rows, 2, length),
real parts then imaginary parts, so that real patterns cost half of what complex ones do. Patterns and
magnitudes are scaled so that the mean of y² and the prior variance of x are both 1.
"""
