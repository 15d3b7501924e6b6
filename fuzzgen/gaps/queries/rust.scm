; outline.py says what each capture means.
[(line_comment) (block_comment)] @ignored

(function_item name: (_) @name) @function
(impl_item trait: (_) body: (declaration_list (function_item name: (_) @name) @method))
(trait_item body: (declaration_list (function_item name: (_) @name) @method))
((attribute_item) @attribute . (function_item name: (_) @name) @method
  (#not-match? @attribute "^#.(inline|cold|must_use|allow|expect|doc|deprecated|cfg)[^_]"))
(function_item (function_modifiers (extern_modifier)) name: (_) @name) @method
(macro_definition name: (_) @name) @macro_or_table

[(if_expression) (match_arm) (match_expression) (while_expression) (for_expression)] @guard
