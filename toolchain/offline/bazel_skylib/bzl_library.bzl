"""Bazel's own BUILD files load this for targets that only its documentation needs."""

def bzl_library(**_kwargs):
    pass
