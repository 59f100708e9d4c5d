"""The evolving granular neural network of Leite, Costa and Gomide (2010).

Section numbers (§) are the paper's. docs/egnn.md says where the reading is ours.
"""
