"""Reading JavaScript and TypeScript. TypeScript's two grammars serve for both."""

import re

import tree_sitter_typescript

from tribranch.languages.javascript.twins import JavaScriptChecks
from tribranch.languages.treesitter.nodes import text_of
from tribranch.languages.treesitter.source import Match, TreeSitterSource

_PLAIN_TITLE = re.compile(r"""(['"`])[^\\$]*\1""")


class JavaScriptSource(TreeSitterSource):
    language = "js"
    grammar = tree_sitter_typescript.language_tsx()
    checks = JavaScriptChecks
    query = r"""
        [
            (function_declaration name: (_) @name)
            (generator_function_declaration name: (_) @name)
            (function_expression name: (_) @name)
            (method_definition name: (property_identifier) @name)
            (variable_declarator name: (identifier) @name value: [(arrow_function) (function_expression)])
            (pair key: (property_identifier) @name value: [(arrow_function) (function_expression)])
            (assignment_expression
                left: (member_expression property: (_) @name)
                right: [(arrow_function) (function_expression)])
        ] @function
        [
            (class_declaration name: (_) @name)
            (abstract_class_declaration name: (_) @name)
            (interface_declaration name: (_) @name)
            (type_alias_declaration name: (_) @name)
            (enum_declaration name: (_) @name)
            (public_field_definition name: (property_identifier) @name)
            (property_signature name: (property_identifier) @name)
            (method_signature name: (property_identifier) @name)
            (pair key: (property_identifier) @name)
        ] @definition
        (program (_ (variable_declarator name: (identifier) @name) @definition))
        (export_statement (_ (variable_declarator name: (identifier) @name) @definition))
        ((assignment_expression left: (member_expression object: (_) @owner property: (_) @name)) @definition
            (#any-of? @owner "this" "exports" "module.exports"))

        ((call_expression function: (_) @declarer arguments: (arguments . (_) @name (_ body: (_) @test)))
            (#match? @declarer "^(it|test|specify|t\\.test)(\\.\\w+)*([(`]|$)"))

        [(string) (template_string)] @string
        (import_statement) @import
        (comment) @comment
        (decorator) @attribute
        (return_statement) @return
    """

    def test_name(self, match: Match) -> str | None:
        title = text_of(match["name"][0])
        is_of_table = match["declarer"][0].type == "call_expression"
        return title[1:-1] if _PLAIN_TITLE.fullmatch(title) and not is_of_table else None


class TypeScriptSource(JavaScriptSource):
    """Where `<T>x` is a cast and no element."""

    grammar = tree_sitter_typescript.language_typescript()
