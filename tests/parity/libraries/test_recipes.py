"""The part of `make libraries` that `make parity` runs: the jobs that an adapter exists for."""

from tests.parity.libraries.recipes import (  # noqa: F401
    pytestmark,
    test_a_cache_that_is_offloaded_to_the_cpu,
    test_accelerate_saves_and_restores_a_run_in_half_precision,
    test_lightning_finds_a_batch_size_that_fits,
    test_trainer_finds_a_batch_size_that_fits,
    test_trainer_reports_the_devices_memory,
)
