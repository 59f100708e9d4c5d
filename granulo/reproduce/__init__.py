"""The experiments of the two papers, as tables and figures."""
