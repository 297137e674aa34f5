import shutil
from pathlib import Path

import pytest


@pytest.fixture
def with_models(in_scratch_folder):
    shutil.copy(Path(__file__).with_name("models.py"), ".")
