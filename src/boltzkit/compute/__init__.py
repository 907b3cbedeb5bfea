"""Array namespaces, random streams, threads and the building blocks of compiled kernels."""
