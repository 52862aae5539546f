# `./dev sycl` writes the file "prefix", which names the folder that it has installed DPC++ in.
exports_files([
    "prefix",
    "run.sh",
])
