"""Reading Rust."""

import tree_sitter_rust

from tribranch.languages.rust.twins import RustChecks
from tribranch.languages.treesitter.source import TreeSitterSource


class RustSource(TreeSitterSource):
    language = "rust"
    grammar = tree_sitter_rust.language()
    checks = RustChecks
    query = """
        (function_item name: (_) @name) @function
        [
            (function_signature_item name: (_) @name)
            (struct_item name: (_) @name)
            (union_item name: (_) @name)
            (enum_item name: (_) @name)
            (enum_variant name: (_) @name)
            (field_declaration name: (_) @name)
            (trait_item name: (_) @name)
            (type_item name: (_) @name)
            (const_item name: (_) @name)
            (static_item name: (_) @name)
            (mod_item name: (_) @name)
            (macro_definition name: (_) @name)
        ] @definition

        (function_item name: (_) @name body: (_) @test)

        [(string_literal) (raw_string_literal)] @string
        (use_declaration) @import
        [(line_comment) (block_comment)] @comment
        [(attribute_item) (inner_attribute_item)] @attribute
        (return_expression) @return
    """
