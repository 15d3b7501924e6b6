"""The core. Read `loop.py`, then `admit.py`. `campaign.py` runs them from a task's build to its suite."""
