; outline.py says what each capture means. Comments are not silent, as //export and //go:linkname are uses.
((comment) @silent (#not-match? @silent "^//(export |go:)"))

(function_declaration name: (_) @name) @function
(method_declaration name: (_) @name) @method

[
  (if_statement) (for_statement) (expression_switch_statement) (type_switch_statement)
  (expression_case) (type_case) (default_case) (communication_case)
] @guard
