; failures.py says what each capture means.
((if_expression
  condition: (let_condition
    pattern: (tuple_struct_pattern type: (_) @variant)
    value: [(call_expression function: (field_expression field: (_) @call)) (macro_invocation macro: (_) @call)])
  consequence: (_) @handler) @statement
  (#eq? @variant "Err"))

((match_expression
  value: [(call_expression function: (field_expression field: (_) @call)) (macro_invocation macro: (_) @call)]
  body: (match_block (match_arm pattern: (match_pattern (tuple_struct_pattern type: (_) @variant))) @handler)) @statement
  (#eq? @variant "Err"))
