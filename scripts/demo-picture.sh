#!/usr/bin/env bash
# Runs `parrel demo`, and prints what it said as an SVG picture of a terminal. The arguments are the way to run parrel.
set -euo pipefail

story="$("$@" demo)"
# The resource's YAML is left out, to keep the picture short.
printf '$ cargo run -- demo\n%s\n' "$story" | grep -v '^     ' | cat -s | fold -s -w 112 | awk '
  {
    gsub(/&/, "\\&amp;"); gsub(/</, "\\&lt;"); gsub(/>/, "\\&gt;")
    colour = "#c9d1d9"
    if (/^[$0-9]/) colour = "#79c0ff"
    if (/^ +(Ready|Repaired|Gone)/) colour = "#7ee787"
    if (/^ +Refused/) colour = "#ffa657"
    lines = lines sprintf("<text x=\"20\" y=\"%d\" fill=\"%s\" xml:space=\"preserve\">%s</text>\n", 14 + 18 * NR, colour, $0)
  }
  END {
    printf "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 920 %d\" font-size=\"13\" ", 32 + 18 * NR
    print "font-family=\"monospace\">"
    printf "<rect width=\"100%%\" height=\"100%%\" rx=\"8\" fill=\"#0d1117\"/>\n%s</svg>\n", lines
  }'
