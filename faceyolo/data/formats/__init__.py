"""Label formats. Each module reads its format into a `LabelTable` and writes pictures' labels back out."""
