"""What the cases are written with."""

import pytest

pytest.register_assert_rewrite("conformance.support.client", "conformance.support.wire")
