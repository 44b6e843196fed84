"""Programs that `torchrun` runs on two ranks, for test_ranks.py."""
