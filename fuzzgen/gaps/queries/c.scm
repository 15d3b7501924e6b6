; outline.py says what each capture means.
(comment) @silent
(declaration declarator: (function_declarator declarator: (identifier) @silent))
(declaration declarator: (pointer_declarator declarator: (function_declarator declarator: (identifier) @silent)))

(function_definition declarator: (_) @name) @function
(preproc_def name: (_) @name) @holder
(preproc_function_def name: (_) @name) @holder
(declaration declarator: (init_declarator declarator: (_) @name value: (initializer_list))) @holder

[(if_statement) (case_statement) (switch_statement) (while_statement) (for_statement)] @guard
