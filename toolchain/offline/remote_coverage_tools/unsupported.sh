#!/bin/sh
echo "bazel coverage needs tools that this offline build does not download" >&2
exit 1
