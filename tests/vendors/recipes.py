import re

from tests.docs.pages import PAGES


def recipe(vendor):
    """The manual's own lines for a vendor."""
    page = PAGES["docs/guides/vendors.md"]
    [code] = [
        code for code in re.findall(r"^```python\n(.*?)^```", page, re.S | re.M) if vendor in code
    ]
    assert len([line for line in code.splitlines() if line and "import " not in line]) <= 3
    return code
