"""`python -m wgtensor --check`: every kernel family on this machine's adapter, against NumPy.

`families/` holds the cases, `worker.py` runs them in a process of its own, and `report.py` starts
the workers and prints what they find. Nothing here is public API.
"""
