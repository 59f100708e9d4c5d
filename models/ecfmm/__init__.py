"""E-CFMM (Chen, Zhao and Yu 2021, §2.5): a random forest over what five CFMMs say of a sample.

The paper learns in one batch. docs/minmax.md says how it is run on a stream.
"""
