#!/usr/bin/env bash
# Each example is a code block in the docs, exactly. Where comments mark parts of it, from a line
# with [quote] to one with [end quote], each part is, less the indentation of its mark.
set -euo pipefail

# Both print a text to a line, with form feeds for its line ends.
list_code_blocks() {
  awk '/^```/ { if (inside) print text; inside = !inside; text = ""; next }
       { text = text $0 "\f" }' "$@"
}
list_quotes() {
  awk '/\[quote\]/ { match($0, /^ */); indent = RLENGTH; text = ""; closed = 0; next }
       /\[end quote\]/ { print text; closed = 1; next }
       { text = text substr($0, indent + 1) "\f" }
       END { if (!closed) print text }' "$1"
}

status=0
list_code_blocks README.md docs/*.md >"$TEST_TMPDIR/blocks"
for example in examples/*.c*; do
  echo "$example"
  list_quotes "$example" >"$TEST_TMPDIR/quotes"
  if grep -vxFf "$TEST_TMPDIR/blocks" "$TEST_TMPDIR/quotes" | tr '\f' '\n'; then
    echo "no code block in the docs is the text above, from $example"
    status=1
  fi
done
exit "$status"
