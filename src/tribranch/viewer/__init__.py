"""A page that shows runs. It is one file, which builds itself from JSON and writes only text nodes."""
