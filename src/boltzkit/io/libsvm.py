"""LIBSVM and SVMlight files, through scikit-learn."""

import io

from scipy import sparse

from boltzkit.io import limits
from boltzkit.io.data import Data, Like
from boltzkit.io.errors import Refusal
from boltzkit.io.lines import parsing_lines

FIRST_INDEX_NOTES = {"indices start at 0": True, "indices start at 1": False}
"""What a description says, and the `zero_based` that reads another file in the same way."""


def read_libsvm(text: str, like: Like | None, zero_based: bool | None) -> Data:
    """The labels become the row names. A file does not state its width, so it takes a model's if that is larger."""
    from sklearn.datasets import load_svmlight_file

    with parsing_lines(stream := io.BytesIO(text.encode()), "LIBSVM"):
        values, labels = load_svmlight_file(stream, multilabel=True, zero_based=zero_based is not False)
    if not values.nnz:
        raise Refusal("It has no pairs of an index and a value, such as 3:0.5.")
    has_zero = zero_based if zero_based is not None else bool(values.indices.min() == 0)
    shift = int(zero_based is None and not has_zero)
    limits.check_sparse(shape := (values.shape[0], max(values.shape[1] - shift, len(like or ()))))
    values = sparse.csr_matrix((values.data, values.indices - shift, values.indptr), shape)
    names = [",".join(f"{label:.15g}" for label in own) for own in labels]
    first_index = (note for note, meaning in FIRST_INDEX_NOTES.items() if meaning == has_zero)
    return Data(values, "array", row_names=names, notes=["sparse", *first_index, "set the labels aside as row names"])
