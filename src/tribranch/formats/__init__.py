"""Other systems' files, converted at the edge."""
