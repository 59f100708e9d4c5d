"""The fuzzy min-max networks, which cover each class with boxes that other classes' don't overlap.

Equation numbers are those of Chen, Zhao and Yu (2021), who introduce CFMM and restate Simpson's
FMM (1992) and Mohammed and Lim's EFMM (2015) and KNEFMM (2017). docs/minmax.md says where the
reading is ours.
"""
