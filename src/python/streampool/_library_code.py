"""Tells a program's own files from those of libraries, by their names.

A call site is the innermost frame of the lowest rank. So a program that is itself an installed
package still gets its own lines, and not PyTorch's.
"""

OWN, INSTALLED, PLUMBING = range(3)

# Their lines say how memory is allocated, and never what for.
ARRAY_LIBRARIES = ("torch", "triton", "cupy", "cupyx", "numba", "numba_cuda", "rmm", "cudf", "cuda")

# The first fragment that is in a file's name gives its rank. With none, the file is the program's.
RULES = (
    *((f"-packages/{name}/", PLUMBING) for name in (*ARRAY_LIBRARIES, "streampool")),
    ("/site-packages/", INSTALLED),
    ("/dist-packages/", INSTALLED),
    ("/lib/python3.", PLUMBING),
    ("/lib64/python3.", PLUMBING),
    ("<frozen ", PLUMBING),
    # The code that torch.compile and torch.fx generate.
    ("/torchinductor_", PLUMBING),
    ("<eval_with_key>", PLUMBING),
)
