#!/usr/bin/env bash
# Each relative link in the docs leads to a file, and to a heading of it if it names one. Both lists
# of pages have every page.
set -euo pipefail

# The text outside code blocks.
prose_of() { awk '/^ *```/ { inside = !inside; next } !inside' "$1"; }
list_links() { prose_of "$1" | { grep -oP '\]\(\K[^)]+' || true; }; }
# As GitHub makes them.
list_anchors() { prose_of "$1" | sed -nE '/^#+ /{s/^#+ //; s/[^[:alnum:]_ -]//g; s/ /-/g; s/.*/\L&/p}'; }

status=0
fail() {
  echo "$1"
  status=1
}

for page in README.md CHANGELOG.md docs/*.md; do
  while read -r link; do
    [[ $link != *://* ]] || continue
    target=$page
    [[ $link == \#* ]] || target=$(dirname "$page")/${link%%#*}
    if [[ ! -e $target ]]; then
      fail "$page: $link: there is no such file"
    elif [[ $link == *\#* ]] && ! grep -qxF -- "${link#*#}" <(list_anchors "$target"); then
      fail "$page: $link: there is no such heading"
    fi
  done < <(list_links "$page")
done

for page in docs/*.md; do
  [[ $page != docs/README.md ]] || continue
  sed -n '/^## Documentation/,$p' README.md | grep -F "]($page)" >/dev/null ||
    fail "README.md does not list $page"
  grep -qF "](${page#docs/})" docs/README.md || fail "docs/README.md does not list $page"
done
exit "$status"
