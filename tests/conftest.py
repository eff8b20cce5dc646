import gc
import os

from hypothesis import HealthCheck, Phase, settings

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # Its idle threads spin while each short process starts.

os.environ["BUFPLAN_CACHE_SIZE"] = "0"  # Tests patch the compiler, which no key can tell.

gc.set_threshold(100_000)  # With PyTorch and JAX loaded, each full collection has millions of objects to visit.

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
    phases=[Phase.generate],
)
settings.load_profile("seeded")
