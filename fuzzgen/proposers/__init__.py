"""The sources of cases: search, the agent, and stored cases. They supply inputs, never expectations."""
