"""The fuzzy min-max networks, which cover each class with boxes that other classes' don't overlap.

Equation numbers are those of Chen, Zhao and Yu (2021), who restate Simpson's FMM (1992).
"""
