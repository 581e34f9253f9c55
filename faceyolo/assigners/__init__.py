"""Label assignment: which priors answer for which face. One rule a file."""
