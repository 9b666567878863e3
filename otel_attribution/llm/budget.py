"""A spending cap that threads share."""

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from otel_attribution.llm.chat import Usage
from otel_attribution.llm.errors import BudgetSpent


class Budget:
    """Counts what was spent, and refuses a call whose longest reply could pass the cap."""

    def __init__(self, max_dollars: float = math.inf) -> None:
        self.max_dollars = max_dollars
        self.spent = Usage()
        self._reserved: list[float] = []  # The most that each call in flight can cost.
        self._settled = threading.Condition()  # Guards `spent` and `_reserved`.

    @contextmanager
    def reserve(self, dollars: float) -> Iterator[None]:
        with self._settled:
            while self.spent.dollars + sum(self._reserved) + dollars > self.max_dollars:
                if not self._reserved:
                    raise BudgetSpent(
                        f"the next call could pass the spending cap of ${self.max_dollars:g}",
                        f"${self.spent.dollars:.2f} spent",
                        "raise the cap to go on",
                    )
                self._settled.wait()
            self._reserved.append(dollars)
        try:
            yield
        finally:
            with self._settled:
                self._reserved.remove(dollars)
                self._settled.notify_all()

    def charge(self, usage: Usage) -> None:
        with self._settled:
            self.spent += usage
