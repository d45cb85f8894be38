"""plain.py NET JPEG...

Prints what pipeline.py must print, with a plain loop in one process.
"""

import sys

from pipeline import classify, decode, in_batches

for paths in in_batches(sys.argv[2:]):
    print(*classify(decode(paths), net_file=sys.argv[1]), sep="\n")
