"""Reading Go."""

import tree_sitter_go

from tribranch.languages.go.twins import GoChecks
from tribranch.languages.treesitter.source import TreeSitterSource


class GoSource(TreeSitterSource):
    language = "go"
    grammar = tree_sitter_go.language()
    checks = GoChecks
    query = """
        (function_declaration name: (_) @name) @function
        (method_declaration name: (_) @name) @function
        (type_spec name: (_) @name) @definition
        (type_alias name: (_) @name) @definition
        (field_declaration (field_identifier) @name) @definition
        (method_elem name: (_) @name) @definition
        (source_file (const_declaration (const_spec (identifier) @name) @definition))
        (source_file (var_declaration (var_spec (identifier) @name) @definition))
        (source_file (var_declaration (var_spec_list (var_spec (identifier) @name) @definition)))

        (function_declaration name: (_) @name body: (_) @test)

        [(interpreted_string_literal) (raw_string_literal)] @string
        [(package_clause) (import_declaration)] @import
        (comment) @comment
        (return_statement) @return
    """
