"""pandas, which only the methods that return a table need."""

from types import ModuleType

from tfviz.errors import InputError


def pandas() -> ModuleType:
    try:
        import pandas
    except ImportError:
        raise InputError(
            "A table needs pandas. Run: pip install pandas. Beside NumPy 1, run: pip install 'pandas<3.1'"
        ) from None
    return pandas
