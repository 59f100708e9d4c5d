"""Granules of three sizes, two regressions and the class centres, under a learned combiner.

The design is our own. docs/ensemble.md describes it and gives the reasons.
"""
