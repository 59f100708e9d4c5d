"""The fuzzy min-max networks, which cover each class with boxes that other classes' don't overlap.

Equation numbers are those of Chen, Zhao and Yu (2021, in Chinese), who introduce CFMM and restate
Simpson's FMM (1992) and Mohammed and Lim's EFMM (2015) and KNEFMM (2017). Our copy of the paper
lacks its tables and most of its equations, and we have not read the three earlier papers. So
benchmarks/hyperbox.py checks FMM, EFMM and KNEFMM against an independent implementation.

An event's membership is 1 inside a box and falls with distance outside it, and the box with the
highest membership gives the prediction. In learning, the best box of the event's class expands to
include the event, if the size limit allows. Any overlap with a box of another class is then cut
away in the column where it is smallest. If no box can expand, the event becomes a new box.

- FMM limits a box's mean side, and the others limit every side.
- KNEFMM and CFMM try several candidates for expansion.
- CFMM keeps each box's centroid, and its cuts leave a gap. It cancels an expansion whose cut would
  leave under a third of a side. A centroid that is cut off becomes a new box, with half the count.

The published overlap tests need every column to match one of their cases, and a side of zero width
on the other box's edge matches none. So one constant column disables contraction. Our default test,
`flat_sides`, uses EFMM's nine cases but skips such columns. CFMM's own test has no such problem.

Where the paper is ambiguous, we read it like this:

- A tie in membership goes to the nearest centroid, or the nearest box centre in networks that have
  no centroids, and then to the oldest box.
- CFMM ranks a candidate by its membership plus 1 − D/ΣD, where D is the distance to its centroid
  and the sum is over the boxes of the class.
- If one box's centroid is in the overlap, the other box is cut. If both are, in the same order as
  their boxes, the cut falls between them. Otherwise it follows EFMM. Boxes that touch overlap.
- The third that must remain is measured on the side being cut, as most new boxes have no volume.
- When one box absorbs another, their centroids are averaged by their counts of events.

Spans, budgets, intervals and missing values are our additions.
"""
