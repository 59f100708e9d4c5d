"""Labels in a file of their own."""
