"""What the languages that tree-sitter parses have in common."""
