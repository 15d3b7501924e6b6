; outline.py says what each capture means. A variable's initialiser may run before main, so none is captured as a table.
[(comment) (string_literal)] @ignored
(declaration declarator: (function_declarator declarator: (identifier) @ignored))
(declaration declarator: (_ (function_declarator declarator: (identifier) @ignored)))
; An override may be called by a library, so its declaration counts as a mention.
((field_declaration declarator: (function_declarator declarator: (field_identifier) @ignored)) @declaration
  (#not-match? @declaration "override|final|virtual"))

; Constructors, operators, overrides and what a library's templates look up are all called implicitly.
(function_definition declarator: (_) @name) @method
(translation_unit
  (function_definition
    (storage_class_specifier)
    declarator: (function_declarator declarator: (identifier)) @name) @function)
(preproc_def name: (_) @name) @macro_or_table
(preproc_function_def name: (_) @name) @macro_or_table

[
  (if_statement) (case_statement) (switch_statement) (while_statement) (for_statement) (for_range_loop) (catch_clause)
] @guard
