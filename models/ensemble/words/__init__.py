"""The member that reads text: a linear model of hashed words and parts of words."""
