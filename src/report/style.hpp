// Blue, orange and grey, which differ in lightness too, so that they survive any colour blindness
// and a printer without colour.
#pragma once

namespace streampool::report {

inline constexpr const char* kStyle = R"css(
:root {
  color-scheme: light dark;
  --paper: #fff; --panel: #f4f6f9; --ink: #1b2330; --soft: #5a6575; --rule: #dde2e9;
  --live: #2b67b8; --swing: #8fb4e6; --stitch: #5b8fd6; --pending: #f2a33a; --cached: #d9dee6;
}
@media screen and (prefers-color-scheme: dark) {
  :root {
    --paper: #13171d; --panel: #1c222b; --ink: #e6eaf0; --soft: #9aa6b6; --rule: #2c3440;
    --live: #3a78cc; --swing: #2d5286; --stitch: #245399; --pending: #f0ab4d; --cached: #303844;
  }
}
* { box-sizing: border-box }
body {
  max-width: 1040px; margin: 0 auto; padding: 28px 24px; background: var(--paper);
  color: var(--ink); font: 14px/1.5 system-ui, sans-serif; overflow-wrap: anywhere;
}
h1 { margin: 0; font-size: 24px; font-weight: 600 }
h2 { margin: 0 0 4px; font-size: 16px; font-weight: 600 }
header p { margin: 2px 0 0; color: var(--soft) }
section, footer { margin-top: 26px }
footer, .note, .caption { color: var(--soft); font-size: 12px }
.note { margin: 6px 0 0 }
.caption { margin: -10px 0 -18px; text-align: right }
code, pre { font: 12px/1.5 ui-monospace, monospace }
pre { margin: 0; white-space: pre-wrap }
.badge {
  margin-right: 4px; padding: 1px 8px; border: 1px solid; border-radius: 10px; font-size: 12px;
}
aside {
  margin-top: 16px; padding: 10px 14px; border-left: 4px solid var(--pending);
  background: var(--panel);
}
aside p { margin: 4px 0 }
.place { display: block; color: var(--soft) }
.place b { color: var(--ink); font-weight: 600 }
.source, .tag { display: block; white-space: pre-wrap }
#largest_holder { margin: 8px 0 10px; padding-bottom: 8px; border-bottom: 1px solid var(--rule) }
#largest_holder .place b { font-size: 24px }
#largest_holder .source { margin: 2px 0 6px; font-size: 18px; font-weight: 600 }

.figures { display: grid; grid-template-columns: repeat(auto-fit, minmax(150px, 1fr)); gap: 10px;
  margin: 18px 0 0 }
.figures div { padding: 10px 14px; border-radius: 8px; background: var(--panel) }
.figures dt, .figures dd { margin: 0; color: var(--soft); font-size: 12px }
.figures data { color: var(--ink); font-size: 22px; font-weight: 600; white-space: nowrap }

svg { display: block; width: 100% }
.patterns { position: absolute; width: 0; height: 0 }
.live { fill: var(--live) }
.swing { fill: var(--swing) }
.stitch { fill: var(--stitch) }
.stitched { fill: url(#stitches) }
.pending { fill: var(--pending) }
.cached, .reserved { fill: var(--cached) }
.legend {
  display: flex; flex-wrap: wrap; gap: 0 18px; margin: 0 0 8px; padding: 0; color: var(--soft);
  font-size: 13px; list-style: none;
}
.legend b, .note b { color: var(--ink); font-weight: 600 }
.legend svg { display: inline; width: 12px; height: 12px; margin: 0 6px -1px 0; border-radius: 2px }

.plot { padding: 14px 0 32px 62px }
.plot > svg { height: 200px; overflow: visible }
#pending { padding-top: 2px }
#pending > svg, #driver > svg { height: 64px }
.plot text { fill: var(--soft); font-size: 12px }
.plot line { pointer-events: none }
.grid { stroke: var(--ink); stroke-opacity: .1; shape-rendering: crispEdges }
.line { fill: none; vector-effect: non-scaling-stroke }
.of-live { stroke: var(--live); stroke-width: .75 }
.of-reserved { stroke: var(--soft); stroke-width: 1.25 }
.of-driver { stroke: var(--ink); stroke-width: 1.5 }
.marker { stroke: var(--ink); stroke-dasharray: 3 3 }
.probe { fill: transparent }
.probe:hover { fill: var(--ink); fill-opacity: .4 }

#heap { position: relative }
#heap rect { stroke: var(--paper); stroke-width: .6 }
#heap .merged rect { stroke: none; shape-rendering: crispEdges }
#heap g { opacity: var(--dim) }
#heap g:hover rect { fill-opacity: .65 }
#heap span {
  position: absolute; overflow: hidden; padding: 0 4px; border: solid transparent;
  border-width: 3px 1px; background: var(--live) padding-box; color: #fff; opacity: var(--dim);
  font-size: 11px; line-height: 14px; text-overflow: ellipsis; white-space: nowrap;
  pointer-events: none;
}

.scroll { overflow-x: auto }
table { width: 100%; border-collapse: collapse; font-size: 13px; font-variant-numeric: tabular-nums }
th, td { padding: 3px 0 3px 16px; font-weight: 400; text-align: right; white-space: nowrap }
tr > :first-child { padding-left: 0; text-align: left }
thead th, .none, .rest th, summary { color: var(--soft) }
tbody tr { border-top: 1px solid var(--rule) }
tbody tr:hover { background: var(--panel) }
.groups th { padding-bottom: 0; color: var(--ink); font-size: 11px; text-align: left }
.groups span { display: block; border-bottom: 1px solid var(--rule) }
.bar { width: 30% }
.bar.count { width: 14% }
.count rect { fill: var(--soft); fill-opacity: .6 }
.bar svg { height: 10px }
#tags tbody th, #sites tbody th, #keepers tbody th { white-space: pre-wrap }
#sites .bar { width: 18% }
.rest th { font-style: italic }
summary { padding: 6px 0; cursor: pointer }

@media screen and (max-width: 800px) {
  .figures { grid-template-columns: repeat(3, 1fr) }
}
@media (max-width: 600px) {
  body { padding: 16px 12px }
  h1 { font-size: 20px }
  .figures { grid-template-columns: 1fr 1fr }
  .figures data { font-size: 19px }
  table { font-size: 11px }
  th, td { padding-left: 7px }
  #largest_holder .source { font-size: 14px }
  .bar, .bar.count, #sites .bar { width: 0; padding: 0 }
  .bar svg, .scroll tr:not(.groups) > :last-child { display: none }
  #heap rect { stroke-width: .3 }
  #heap span { padding: 0 2px; font-size: 9px }
  #heap .narrow { display: none }
}
@media print {
  body { padding: 0; print-color-adjust: exact }
  .figures data { font-size: 18px }
  section { break-inside: avoid }
}
)css";

inline constexpr const char* kPatterns =
    R"html(<svg class="patterns" aria-hidden="true"><pattern id="stitches" width="6" height="6" )html"
    R"html(patternUnits="userSpaceOnUse" patternTransform="rotate(45)">)html"
    R"html(<rect class="live" width="6" height="6"/><rect class="stitch" width="3" height="6"/>)html"
    "</pattern></svg>\n";

}  // namespace streampool::report
