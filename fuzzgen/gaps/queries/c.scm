; outline.py says what each capture means.
[(comment) (string_literal)] @ignored
(declaration declarator: (function_declarator declarator: (identifier) @ignored))
(declaration declarator: (pointer_declarator declarator: (function_declarator declarator: (identifier) @ignored)))

(function_definition declarator: (_) @name) @function
(preproc_def name: (_) @name) @macro_or_table
(preproc_function_def name: (_) @name) @macro_or_table
(declaration declarator: (init_declarator declarator: (_) @name value: (initializer_list))) @macro_or_table

[(if_statement) (case_statement) (switch_statement) (while_statement) (for_statement)] @guard
