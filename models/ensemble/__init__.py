"""An additive model, boosted trees and granules, in a mix that follows how well each does.

The design is our own. docs/ensemble.md describes it and gives the reasons.
"""
