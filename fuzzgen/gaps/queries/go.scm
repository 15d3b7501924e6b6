; outline.py says what each capture means. Comments are not all ignored, as //export and //go:linkname are uses.
((comment) @ignored (#not-match? @ignored "^//(export |go:)"))

(function_declaration name: (_) @name) @function
(method_declaration name: (_) @name) @method

[
  (if_statement) (for_statement) (expression_switch_statement) (type_switch_statement)
  (expression_case) (type_case) (default_case) (communication_case)
] @guard
