"""What this installation runs on."""

import platform
from importlib.metadata import version

from nearkin.core import _core
from nearkin.core.threads import thread_count


def show_config() -> None:
    """Print the code path in use, the others that this CPU can run, the threads and versions.

    Set the environment variable ``NEARKIN_ISA`` before the import to force a code path.
    """
    print(
        f"nearkin {version('nearkin')} on {platform.machine()}, Python {platform.python_version()}"
    )
    print(f"code path: {_core.ISA} (this CPU runs {', '.join(_core.ISAS)})")
    print(f"threads: {thread_count(None)}")
    print(", ".join(f"{name} {version(name)}" for name in ("numpy", "scipy", "scikit-learn")))
