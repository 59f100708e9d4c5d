"""Granules of three sizes, two regressions and the class centres, under a learned combiner."""
