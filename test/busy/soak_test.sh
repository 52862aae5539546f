#!/usr/bin/env bash
# Usage: soak_test.sh SOAK [DRIVER]
# The shortest soak: on the host, or on CUDA with that driver.
set -euo pipefail

(($# == 2)) || exec "$1" host 1 192 1
LD_LIBRARY_PATH=$PWD/${2%/*} exec "$1" cuda 1 192 1
