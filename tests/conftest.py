import os

from hypothesis import HealthCheck, Phase, settings

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # Its idle threads spin while each short process starts.

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
    phases=[Phase.generate],
)
settings.load_profile("seeded")
