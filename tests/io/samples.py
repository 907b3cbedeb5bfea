"""A small file of each format of text, and ways to save and compare them."""

import gzip

import numpy as np
import pandas as pd
from scipy import sparse


def vcf(*sites, layout="GT"):
    """Each site is its REF, its ALT and its calls, with blanks between them."""
    rows = [site.split() for site in sites]
    samples = [f"P{at + 1}" for at in range(len(rows[0]) - 2)]
    lines = [
        ["##fileformat=VCFv4.2"],
        [*["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT"], *samples],
    ]
    lines += [["1", str(10 * at), ".", *row[:2], ".", "PASS", ".", layout, *row[2:]] for at, row in enumerate(rows, 1)]
    return "".join("\t".join(line) + "\n" for line in lines)


SAMPLES = {
    "family.sto": "# STOCKHOLM 1.0\n#=GF ID toy\nfirst/1-6 MKV..LAW\nsecond.2  MKIggLAW\nthird     M-V..LGW\n"
    "#=GC RF   xxx..xxx\n//\n",
    "clustal.aln": "CLUSTAL W (1.83) multiple sequence alignment\n\n"
    "first/1-6  MKV--\nsecond.2   MKIgg\nthird      M-V--\n           * :\n\n"
    "first/1-6  LAW\nsecond.2   LAW\nthird      LGW\n           *.*\n",
    "plain.aln": "MKV..LAW\nMKIggLAW\nM-V..LGW\n",
    "records.a3m": ">ss_dssp\nCHHHEC\n>ss_pred PSIPRED\nCHHHCC\n>ss_conf\n876549\n"
    ">first/1-6\nMKVLAW\n>second.2\nMKIggLAW\n>third\nM-VLGW\n",
    "calls.vcf": vcf("A G 0|1 1|1", "C T 0|0 .|.", "G A 1|0 0|1"),
    "counts.mtx": "%%MatrixMarket matrix coordinate integer general\n% toy\n3 4 5\n1 1 1\n3 1 3\n2 2 2\n3 3 5\n1 4 4\n",
    "rows.libsvm": "+1 1:0.5 3:1\n-1 2:0.25\n+1 1:1 2:1 3:0.5\n",
    "table.arff": "% toy\n@relation toy\n@attribute size numeric\n@attribute agrees {y,n}\n@data\n1.5,y\n?,n\n2.5,?\n",
    "table.jsonl": '{"size": 1.5, "kind": "tern", "n": 1}\n{"kind": null, "size": 2}\n{"n": 3, "kind": "gull"}\n',
}


def saved(path, content):
    content = content.encode() if isinstance(content, str) else content
    path.write_bytes(gzip.compress(content) if path.suffix.endswith("gz") else content)
    return path


def cells(data):
    """As lists, with None in the gaps."""
    frame = pd.DataFrame(data.values.toarray() if sparse.issparse(data.values) else data.values).astype(object)
    return np.where(frame.isna(), None, frame).tolist()


def strings(data):
    return ["".join(letter or "?" for letter in row) for row in cells(data)]
