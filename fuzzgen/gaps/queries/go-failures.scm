; failures.py says what each capture means.
(if_statement
  initializer: (_ right: (expression_list (call_expression function: (selector_expression field: (_) @call))))
  condition: (binary_expression operator: "!=" right: (nil))
  consequence: (_) @handler) @statement

(_
  (_ right: (expression_list (call_expression function: (selector_expression field: (_) @call))))
  .
  (if_statement
    !initializer
    condition: (binary_expression operator: "!=" right: (nil))
    consequence: (_) @handler) @statement)
