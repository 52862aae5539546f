# The Python package's build and its test tools.
