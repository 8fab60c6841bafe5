"""Reading Rust."""

import re
from functools import cached_property

import tree_sitter_rust
from tree_sitter import Node

from tribranch.languages.rust.checks import RustChecks
from tribranch.languages.rust.commands import TEST_FILE
from tribranch.languages.treesitter.declared import Declared
from tribranch.languages.treesitter.nodes import Tokens, above, statements, text_of, with_preamble
from tribranch.languages.treesitter.source import TreeSitterSource

_MARKS_A_TEST = re.compile(r"#\[\s*(\w+::)*(rs)?test\w*\s*[(\]]")
_ONLY_FOR_TESTS = re.compile(r"#\[\s*cfg\s*\(\s*(test\s*\)|all\((?:[^()]*, *)?test\b)")


class RustSource(TreeSitterSource):
    language = "rust"
    grammar = tree_sitter_rust.language()
    checks = RustChecks
    unwritten = "unimplemented!()"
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

        (impl_item type: [(type_identifier) @name (generic_type type: (_) @name)]) @owner
        [(struct_item name: (_) @name) (enum_item name: (_) @name) (trait_item name: (_) @name)] @owner

        (function_item name: (_) @name body: (_) @body) @test
        (mod_item name: (_) @name) @group

        [(string_literal) (raw_string_literal)] @string
        (use_declaration) @import
        [(line_comment) (block_comment)] @comment
        [(attribute_item) (inner_attribute_item)] @attribute
        (return_expression) @return
    """

    def is_test(self, declared: Declared) -> bool:
        return _has(declared.nodes, _MARKS_A_TEST)

    def inline_tests(self) -> list[range]:
        return [] if TEST_FILE.search(self.path) else self._inline_tests

    @cached_property
    def _inline_tests(self) -> list[range]:
        items = (
            with_preamble(node) for node in statements(self.root) if not node.type.endswith("attribute_item")
        )
        tests = (item for item in items if _has(item, _ONLY_FOR_TESTS) or _has(item, _MARKS_A_TEST))
        return [range(item[0].start_byte, item[-1].end_byte) for item in tests]

    def is_private(self, function: Node) -> bool:
        """A trait's methods are called by no name of theirs."""
        is_of_trait = any(
            node.child_by_field_name("trait") or node.type == "trait_item" for node in above(function)
        )
        return not (is_of_trait or re.match(r"pub\s", text_of(function)))

    def can_be_unwritten(self, function: Node) -> bool:
        """Only its body tells what an `impl Trait` stands for, and a `const fn` may run in the compiler."""
        heading = text_of(function).partition("fn ")[0]
        result = text_of(function.child_by_field_name("return_type"))
        name = text_of(function.child_by_field_name("name"))
        return not ("const" in heading or re.search(r"\bimpl\b", result) or name == "main")


def _has(item: Tokens, attribute: re.Pattern[str]) -> bool:
    return any(node.type == "attribute_item" and attribute.match(text_of(node)) for node in item)
