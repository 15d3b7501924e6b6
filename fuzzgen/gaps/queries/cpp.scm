; outline.py says what each capture means. A variable's initialiser may run before main, so none is a holder.
(comment) @silent
(declaration declarator: (function_declarator declarator: (identifier) @silent))
(field_declaration declarator: (function_declarator declarator: (field_identifier) @silent))

; Constructors, operators, overrides and what a library's templates look up are all called without being named.
(function_definition declarator: (_) @name) @method
(translation_unit
  (function_definition
    (storage_class_specifier)
    declarator: (function_declarator declarator: (identifier)) @name) @function)
(preproc_def name: (_) @name) @holder
(preproc_function_def name: (_) @name) @holder

[
  (if_statement) (case_statement) (switch_statement) (while_statement) (for_statement) (for_range_loop) (catch_clause)
] @guard
